#pragma once

#include <cstdint>
#include <optional>

#include "base/duration.h"
#include "base/trouble.h"
#include "base/worker_id.h"
#include "ssh/moved.h"

namespace tpu {

enum class Status { ok, failed, unreachable, lost, timed_out, stopped };

/// The word that JSON output uses.
std::string_view name_of(Status status);

/// How things ended on one worker.
struct Result {
  WorkerId id;
  Status status = Status::lost;
  std::optional<int> exit_code;  ///< The script's, if it ended by itself.
  Duration elapsed{};
  std::string step;  ///< The label of the step that it ended in, or the command itself.
  Trouble trouble;
  std::string answer;  ///< An errand's stdout.

  bool started = true;
  bool skipped = false;         ///< By --once.
  bool name_taken = false;      ///< Another launch won the race for its --name.
  bool detached = false;        ///< It goes on without us.
  bool confirmed = true;        ///< False if the script may still be running.
  bool still_writing = false;   ///< Something that it left running was, when we stopped reading.
  bool log_complete = true;     ///< Whether the worker's disk kept all output.
  bool output_complete = true;  ///< Whether all output reached us.

  Moved moved;
};

/// Reads "HOW CODE MILLISECONDS FLAGS TEXT", as a worker reports an end. Anything else is "lost".
Result parse_ending(std::string_view text);

struct PodResult {
  std::vector<Result> workers;
  Clock::duration elapsed{};
  bool interrupted = false;  ///< By Ctrl-C or SIGTERM.
  bool abandoned = false;    ///< We left before every worker had ended.

  bool any(Status status) const;
  bool all_ok() const;
};

}  // namespace tpu
