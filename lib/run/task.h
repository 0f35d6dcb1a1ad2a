#pragma once

#include <array>
#include <map>
#include <optional>

#include "base/duration.h"
#include "transfer/transfer.h"

namespace tpu {

/// What each chosen worker is to do.
struct Task {
  enum class Kind {
    start,   ///< Run a script, at most once.
    follow,  ///< Send the output and the end of a run that exists.
    errand,  ///< Run something short that can be repeated, and collect its output.
  };
  struct Input {
    int fd;
    std::string request;
    std::optional<int> terminal_rank;  ///< The one worker that gets it, as keys. Otherwise all do.
  };

  Kind kind = Kind::errand;
  std::string token;    ///< What the frames in its output carry.
  std::string request;  ///< See protocol/requests.h. An errand with files is their preparation.
  std::optional<TransferPlan> files;

  std::optional<Input> input;  ///< For start.
  /// For follow: where to start in each worker's logs, by rank.
  std::map<int, std::array<std::uint64_t, 2>> offsets;
  /// The output is the log itself, not lines picked from it; so what comes with no time is from just now.
  bool is_whole_log = true;
  std::optional<int> tail;   ///< For follow: start this many lines from the end.
  bool has_secrets = false;  ///< In the request, which then goes only by stdin.
  bool all_or_none = false;  ///< For start: nothing starts unless every worker is ready.
  Duration connect_timeout{};
  Duration timeout{};  ///< Zero is none.
  Duration grace{};
};

}  // namespace tpu
