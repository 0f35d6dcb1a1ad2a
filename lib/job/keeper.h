#pragma once

#include "history/kept_job.h"
#include "job/acquire.h"
#include "job/plan.h"
#include "job/runs.h"

namespace tpu {

struct JobEvent {
  enum class Kind { start, preemption, failure, end };
  Kind kind;
  std::string name;
  std::string job;  ///< Its id.
  int attempt = 0;
  std::string reason;
  const Outcome* setback = nullptr;  ///< Of an attempt after which another follows.
  std::optional<int> exit_status;    ///< At the end.
};

/// --deadline has passed. Like Ctrl-C, it can come in any wait.
struct DeadlineReached {};

/// Sees a job through preemptions and failures:
///
///     find or create -> setup -> launch or adopt -> follow -> settle -> done
///           ^                                                   |
///           +---- stop what is left <- gone, lost or failed <---+
///
/// It may be killed at any moment, so each round starts from what the cloud and the workers' records say.
class Keeper {
 public:
  using Listener = std::function<void(const JobEvent&)>;

  /// Takes the job's lock and a copy of its code. Throws BadInput if it has a keeper already.
  Keeper(Site& site, Plan job, std::optional<Plan> setup, const KeepSpec& spec, Listener listener);

  /// Gives the outcome of the last attempt. Throws as acquire does, Interrupted and DeadlineReached,
  /// after stopping what was running.
  Outcome run();

  /// The plan that the outcome is about.
  const Plan& last_plan() const { return is_in_setup_ ? *setup_ : job_; }
  const KeptJob& store() const { return store_; }
  /// The id of the TPU that the job last had; empty if it had none.
  const std::string& last_tpu() const { return last_tpu_; }
  /// Whether the last TPU that we know of is one that we were still making.
  bool was_making_tpu() const { return standing_.has_asked; }
  int attempts() const { return state_.attempt; }
  /// Whether all output that could be had is in the history.
  bool has_all_logs() const { return has_all_logs_; }
  JobEvent event(JobEvent::Kind kind, const std::string& reason) const;

 private:
  /// Each of these gives the outcome if the job is over.
  using Step = std::optional<Outcome>;
  Step secure_pod();
  Step work_on_pod();
  Step launch_next(Fleet& fleet, const RunList& list);
  Step follow_current(Fleet& fleet, const RunList& list);
  Step weigh(Outcome outcome);
  Step suffer(JobEvent::Kind kind, const std::string& reason, Outcome outcome);
  Step miss(Outcome outcome, const std::string& why);

  void take_over(Fleet& fleet, RunList& list);
  void adopt(const RunRecord& run);
  bool has_settled();
  PodState observe();
  void stop_everything();
  void set_phase(const std::string& phase, bool awaits_pod = false);
  void record_verdict(const std::string& verdict);
  void arm_deadline();

  Site& site_;
  Lifecycle* cloud_;  ///< Null for machines that are simply there.
  Plan job_;
  std::optional<Plan> setup_;
  const KeepSpec& spec_;
  Listener listener_;
  KeptJob store_;
  std::optional<KeptState> inherited_;  ///< From a keeper that was killed.
  KeptState state_;
  Standing standing_;
  Tally restarts_, retries_;
  Loop::Pending deadline_;

  std::string tpu_;  ///< The id of the one in use; empty between two.
  std::string last_tpu_;
  std::optional<PodState> fresh_sight_;
  std::string current_;  ///< The run that is under way.
  Outcome last_outcome_;
  std::map<int, std::array<std::uint64_t, 2>> shown_;  ///< How far its output has been, by rank.
  Time current_began_ = Clock::now();
  Duration pause_{};  ///< Before the next launch.
  int misses_ = 0;    ///< Rounds in a row in which the workers could not be asked.
  bool has_taken_over_ = false;
  bool is_in_setup_ = false;
  bool is_set_up_ = false;
  bool has_all_logs_ = true;
};

/// Ends this computer's keeper of a job, if it has one, and waits. The job itself is left as it is.
bool dismiss_keeper(Loop& loop, const KeptJob& job);

}  // namespace tpu
