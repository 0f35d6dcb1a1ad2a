#pragma once

#include <variant>

#include "base/backoff.h"
#include "keeper/job_end.h"

// All that a keeper knows. It is stored before each call is made, so a keeper may be killed anywhere.

namespace tpu {

/// How a run ended, by its workers' word.
struct RunEnd {
  enum class Verdict {
    running,  ///< We left it, to fetch.
    unclear,  ///< A worker is out of touch, and may be running.
    succeeded,
    stopped,
    lost,  ///< To a restart of a worker, or to a TERM from outside.
    timed_out,
    stalled,
    failed,
  };

  Verdict verdict = Verdict::unclear;
  std::string reason;
  Strings detail;
  Duration ago{};        ///< Since it ended.
  bool is_sure = false;  ///< No preemption could look like this.
};

/// The job's latest launch: an attempt, or the setup before one.
struct JobRun {
  enum class Fate {
    launching,  ///< It may have started on all workers, on some or on none.
    started,
    set_up,       ///< A setup that has succeeded.
    ended,        ///< And has been judged.
    lost,         ///< And has been counted as a restart.
    written_off,  ///< The same, with a TPU that we gave up. Should that come back, it may have gone on.
  };

  std::string id;  ///< Empty before the first launch.
  int attempt = 0;
  bool is_setup = false;
  UnixMs began = 0;
  Fate fate = Fate::ended;
  std::string tpu;  ///< Its id.

  bool is_under_way() const { return fate == Fate::launching || fate == Fate::started; }
};

/// The TPU that the job has, or is getting.
struct JobTpu {
  std::string id;        ///< Empty until it is there.
  bool is_made = false;  ///< At this job's request.
  bool has_run = false;  ///< An attempt may have started on it.
  bool is_gone = false;  ///< We have seen it die, so it is nobody's doing if it is missing.
  size_t place = 0;
  UnixMs created = 0;
  UnixMs acquired = 0;
  UnixMs doubted_since = 0;  ///< Out of reach and unhealthy.
  UnixMs hollow_since = 0;   ///< A request with no node.
  UnixMs looked_at = 0;
  bool has_deleted_itself = false;
  bool is_taken = false;  ///< Someone has stopped or deleted it.

  /// Whether we took this very TPU for lost.
  bool is_written_off() const { return is_gone && !id.empty(); }
  void drop_doubts() { doubted_since = hollow_since = 0; }
};

/// How often a job has been launched again for one kind of reason.
struct Tally {
  int used = 0;
  Backoff pause{.most = std::chrono::seconds(64)};
};

/// What has become of --fetch.
struct Results {
  enum class Status { pending, fetched, absent, incomplete, out_of_reach, lost, stopped };

  Status status = Status::pending;
  std::string problem;
  UnixMs fetched_at = 0;  ///< The last copy, which may be one of --fetch_every.
  std::string whole_run;  ///< The run whose results were all copied while its end settled.
};

/// What holds from one stage to the next.
struct Progress {
  std::string job;  ///< Its id. A job that is adopted from the workers brings its own.
  int attempt = 0;  ///< The last that may have started.
  JobRun run;
  JobTpu tpu;
  Tally restarts, retries;
  int setup_failures = 0;  ///< In a row.
  Results results;
  std::string bucket_problem;  ///< Why the bucket lacks the last of the logs or results, if it does.
  bool has_waited = false;     ///< For the job that --after names.
  bool has_left_tpu = false;   ///< A point of a sweep has, so the next may start.
  std::string doing;           ///< One line, for status.
  UnixMs doing_until = 0;      ///< When that will be over, if that is known.
  std::string needs;           ///< What only the user can mend, with how.
};

/// For the job that --after names.
struct Waiting {
  bool has_found_it = false;
};

/// Finding, waiting for or creating the TPU.
struct Acquiring {
  UnixMs since = 0;
  bool is_replacing = false;  ///< One has died, so someone else may yet make it again.
  bool has_heard = false;     ///< The cloud has answered, so the login and the roles were good.
  size_t place = 0;           ///< Where to ask next.
  size_t refusals = 0;
  bool had_stockout = false;  ///< In this round of the zones.
  UnixMs asked = 0;
  /// When a request or a lane's TPU was last seen, unless we have removed it since.
  UnixMs request_seen = 0;
  UnixMs doubted_since = 0;
  std::string condemned;     ///< The id of one that is alive by the API's word, and of no use.
  bool owes_recall = false;  ///< The job may yet end on that one, and the bucket would know.
  Backoff turn{std::chrono::minutes(10), std::chrono::hours(2)};
  Backoff poll{.most = std::chrono::seconds(15)};
  Backoff round{.first = std::chrono::seconds(2)};
  Backoff errors{.most = std::chrono::seconds(32)};
};

/// Reading the workers' records, to adopt or follow what is there, or else to clear the way for a launch.
struct Checking {
  Backoff pause{.most = std::chrono::seconds(30)};
  int misses = 0;  ///< Rounds in a row in which the TPU was there and its workers did not answer.
  std::string halted;
  bool was_stopped = false;    ///< The run was, and the records will tell by whom.
  bool is_unobserved = false;  ///< We have only another job's word for the TPU.
};

struct Launching {
  Checking from;
};

struct Following {
  Checking from;
  RunEnd end;  ///< Of a point, while it is set aside.
};

/// Making sure that the run's end was no preemption.
struct Settling {
  RunEnd end;
  UnixMs until = 0;
  bool is_wary = false;  ///< The TPU's health was bad, so the workers must go on answering too.
  bool is_silent = false;
  Backoff errors{.most = std::chrono::seconds(30)};
};

/// Asking the cloud what has become of a TPU that we were using.
struct Recovering {
  Checking from;
  std::string trouble;        ///< Why the workers could not be asked, if they could not.
  bool is_resumed = false;    ///< The user has asked for the job again, so a TPU that has gone is made anew.
  bool were_tried = true;     ///< See event::Unreachable.
  bool has_recalled = false;  ///< The bucket is asked, or has been, now that the TPU is gone.
};

struct WindingUp {
  enum class Task { halt, copy_logs, fetch, save, mark, linger, remove };

  JobEnd end;
  Task task = Task::halt;
  Backoff pause{.most = std::chrono::seconds(20)};
  int failures = 0;
  bool is_cut_short = false;  ///< By the user, after the job's own end.
  bool is_halted = true;
  std::string unsaved;  ///< What keeps the TPU, if anything does.
  UnixMs linger_until = 0;
  UnixMs warned = 0;  ///< When those in a shell were told.
  bool is_removing = false;
  bool is_saved = false;  ///< All is in the bucket.
  bool has_recalled = false;
  bool was_left = false;  ///< An earlier command of the sweep left a TPU of this name, which may be billing.

  bool is_by_hand() const { return is_cut_short || end.is_by_hand(); }
};

struct Ended {
  enum class Tpu {
    none,  ///< There never was one, or they are machines that are simply there.
    deleted,
    gone,  ///< Not by us.
    left,
    left_dead,
    handed_over,
    unknown,
  };

  JobEnd end;
  Tpu tpu = Tpu::none;
  std::string why;  ///< It is left.
  bool is_halted = true;
  bool has_failed_to_delete = false;
  UnixMs at = 0;
};

using KeeperStage =
    std::variant<Acquiring, Waiting, Checking, Launching, Following, Settling, Recovering, WindingUp, Ended>;

struct KeeperState {
  Progress progress;
  KeeperStage stage;

  template <typename Kind>
  const Kind* in() const {
    return std::get_if<Kind>(&stage);
  }
  /// Null while the job goes on.
  const JobEnd* end() const {
    if (const auto* winding = in<WindingUp>()) return &winding->end;
    return in<Ended>() != nullptr ? &in<Ended>()->end : nullptr;
  }
  /// Whether all that is left to do is about the TPU.
  bool is_over() const {
    return in<Ended>() != nullptr ||
           (in<WindingUp>() != nullptr && in<WindingUp>()->task > WindingUp::Task::mark);
  }
  /// Whether a job queued behind it must wait. Even once it is over, a keeper goes back to a TPU that it has
  /// written off, should the workers answer after all.
  bool holds_up_queue(bool has_keeper) const {
    return !is_over() || (has_keeper && in<WindingUp>() != nullptr && progress.tpu.is_written_off());
  }
  bool is_lingering() const {
    return in<WindingUp>() != nullptr && in<WindingUp>()->task == WindingUp::Task::linger;
  }
};

}  // namespace tpu
