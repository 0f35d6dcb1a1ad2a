#pragma once

#include <map>

#include "base/ranges.h"
#include "protocol/result.h"

namespace tpu {

/// The first line of every record. A release reads all earlier formats; see docs/worker.md.
constexpr int kRecordFormat = 1;

/// One run, as the workers together remember it.
struct RunRecord {
  std::string id;
  std::string name;
  std::string title;
  std::string token;
  std::uint64_t started = 0;  ///< Milliseconds since 1970, by the clock of whoever launched it.
  Indexes ranks;              ///< The workers that it was meant for.
  bool readable = true;       ///< False if a later release wrote it.

  /// By rank: how it ended there, or nothing while it runs.
  std::map<int, std::optional<Result>> states;

  bool live() const;
};

/// Oldest first.
std::vector<RunRecord> parse_records(const std::vector<Result>& answers);

/// The run that an id or a name means: a name's live run, or else its latest. With neither, the only
/// live run, or if `or_latest` the latest. Throws BadInput.
RunRecord pick_run(const std::vector<RunRecord>& runs, const std::string& wanted, bool or_latest);

}  // namespace tpu
