#pragma once

#include <map>

#include "base/errors.h"
#include "base/ranges.h"
#include "protocol/result.h"

namespace tpu {

/// The first line of every record. A release reads all earlier formats; see docs/protocol.md.
constexpr int kRecordFormat = 1;

/// A run on one worker.
struct WorkerRecord {
  enum class State {
    lapsed,   ///< It was reserved by a client that is out of touch, and that may come back.
    waiting,  ///< Reserved, and not yet started.
    running,
    ended,
  };
  State state;
  Result result;                      ///< While it runs, only `elapsed` counts.
  std::optional<Duration> since_end;  ///< By the worker's own clock.

  bool live() const { return state == State::waiting || state == State::running; }
};

/// One run, as the workers together remember it. What an earlier release did not record is empty.
struct RunRecord {
  std::string id;
  std::string name;
  std::string title;
  std::string token;
  std::string arguments;  ///< The words after "--", quoted.
  std::string launcher;   ///< "user@host".
  std::string commit;
  std::optional<Duration> grace;
  std::string job;  ///< The id of the kept job that it is an attempt or the setup of.
  /// One word by which a keeper on any computer tells whether that job is its own.
  std::string job_digest;
  bool has_results = false;  ///< That job is to have files fetched.
  Strings job_marks;         ///< What any worker has been told of that job; see mark_job_request.
  Strings upload_places;     ///< The destinations of its uploads.
  int attempt = 1;
  UnixMs started = 0;    ///< By the clock of whoever launched it.
  Indexes ranks;         ///< The workers that it was meant for.
  bool readable = true;  ///< False if a later release wrote it.

  bool has_keeper = false;  ///< One is following it just now.

  std::map<int, WorkerRecord> workers;  ///< By rank.

  bool live() const;
  /// Whether it is live on some worker, or was less than `span` ago.
  bool was_live_within(Duration span) const;
  /// Whether this id or name means it. A kept job's name covers its setup.
  bool is_called(const std::string& wanted) const;
  /// Whether it is nothing but reservations that nobody holds.
  bool lapsed() const;
};

/// The name under which a kept job's setup runs.
inline std::string setup_name(const std::string& job) {
  return job + ".setup";
}

/// Any text as one line of a record: a backslash is doubled, and a newline becomes "\n".
std::string escape_line(std::string_view text);

/// No run has the id or name that was asked for.
struct UnknownRun : BadInput {
  using BadInput::BadInput;
};

/// Oldest first.
std::vector<RunRecord> parse_records(const std::vector<Result>& answers);

/// The runs that an id or a name means: those that are live, or else the latest. With neither, the only
/// live run, or if `or_latest` and none is live, the latest. Throws BadInput if there is none, or no telling
/// which.
std::vector<RunRecord> pick_runs(const std::vector<RunRecord>& runs, const std::string& wanted,
                                 bool or_latest);
/// The same, where it must be one.
RunRecord pick_run(const std::vector<RunRecord>& runs, const std::string& wanted);

}  // namespace tpu
