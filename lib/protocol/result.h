#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "base/duration.h"
#include "base/transfer_totals.h"
#include "base/trouble.h"
#include "base/worker_id.h"

namespace tpu {

/// The six outcomes that users and their programs know.
enum class Status { ok, failed, unreachable, lost, timed_out, stopped };

/// The word that JSON output uses.
std::string_view name_of(Status status);

/// The script's end is not known.
struct Lost {
  bool may_be_running = false;
};
/// The script ended by itself.
struct Exited {
  int code = 0;
};
/// We ended the script, or tried to.
struct Halted {
  enum class Cause { stopped, timed_out, stalled, matched, input_cut };
  enum class Fate { ended, killed, unconfirmed };
  Cause cause = Cause::stopped;
  Fate fate = Fate::ended;
};
/// --once found the work done.
struct Skipped {};
/// The script goes on without us.
struct Detached {};
/// The script surely did not start.
struct NotStarted {
  enum class Cause { unreachable, refused, name_taken, folder_in_use, stopped };
  Cause cause;
};
using Ending = std::variant<Lost, Exited, Halted, Skipped, Detached, NotStarted>;

/// The word that the protocol uses.
std::string_view name_of(Halted::Cause cause);

/// How much of a script's output we have.
enum class Output {
  whole,
  whole_but_not_logged,  ///< It all reached us, but the worker's disk did not keep it.
  still_coming,          ///< From something that the script left running.
  log_cut,               ///< We had to read the log, which is incomplete.
  end_not_fetched,
};

/// How things ended on one worker.
struct Result {
  WorkerId id;
  Ending ending;
  Duration elapsed{};
  UnixMs ended_at = 0;     ///< By the worker's clock; 0 if it did not say.
  bool signalled = false;  ///< Its supervisor got a TERM from outside, as when the machine goes down.
  std::string step;        ///< The label of the step that it ended in, or the command itself.
  Trouble trouble;
  Output output = Output::whole;
  std::string answer;  ///< An errand's stdout.
  TransferTotals transferred;

  template <typename Kind>
  bool is() const {
    return std::holds_alternative<Kind>(ending);
  }
  bool was_kept_from_starting(NotStarted::Cause cause) const;
  /// Another run has its name, or uses the folder that it uploads to.
  bool was_turned_away() const {
    return was_kept_from_starting(NotStarted::Cause::name_taken) ||
           was_kept_from_starting(NotStarted::Cause::folder_in_use);
  }
  Status status() const;
  std::optional<int> exit_code() const;
  bool may_be_running() const;
  bool needed_kill() const { return is<Halted>() && std::get<Halted>(ending).fate == Halted::Fate::killed; }
  bool output_complete() const { return output == Output::whole || output == Output::whole_but_not_logged; }
};

/// Reads "HOW CODE MILLISECONDS FLAGS TEXT", as a worker reports an end. Anything else is Lost.
Result parse_ending(std::string_view text);
std::string format_ending(const Result& result);

/// A few words for one outcome: "ok", "exit 1", "timed out".
std::string outcome_name(const Result& result);

}  // namespace tpu
