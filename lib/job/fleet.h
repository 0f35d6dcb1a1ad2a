#pragma once

#include "job/site.h"
#include "protocol/records.h"
#include "run/pod_run.h"

namespace tpu {

/// A task, with whom it is for.
struct Work {
  Workers workers;
  Task task;
  RunRules rules;
  bool shown = false;  ///< Its output goes to the user, and not into the results.
  bool is_followed_next = false;
};

/// A pod that has been found, with the means to give its workers tasks.
class Fleet {
 public:
  /// Finds the pod.
  explicit Fleet(Site& site);
  Fleet(Site& site, Pod pod);
  Fleet(const Fleet&) = delete;

  Site& site() const { return site_; }
  const Pod& pod() const { return pod_; }
  Transport& transport() const { return *transport_; }
  /// Those that --worker and --node pick.
  const Workers& chosen() const { return chosen_; }
  Workers everyone() const;
  const Strings& peers();

  /// A task with a token of its own, and our patience.
  Task task(Task::Kind kind, std::string request) const;

  /// If the routes prove stale, which only the first task can find, the pod is found anew and `plan` is
  /// asked again.
  PodResult carry_out(const std::function<Work()>& plan);
  /// Gives each worker's answer to an errand. Ctrl-C throws Interrupted.
  PodResult collect(const std::string& request);
  PodResult collect(const Workers& workers, const std::string& request);

  /// Asks the provider whether the pod is gone, if a worker was missed.
  Outcome judge(PodResult result);
  /// The same for a run. If it has `just_ended`, this also asks where a preemption could pass for an end of
  /// the script's own.
  Outcome judge(PodResult result, const RunRecord& run, bool just_ended);
  /// Asks until the pod is gone or `patience` has passed, and at least once. Ctrl-C ends that, and is noted.
  void watch_health(PodResult& result, Duration patience);

 private:
  void adopt(Pod pod);

  Site& site_;
  Pod pod_;
  Workers chosen_;
  std::unique_ptr<Transport> transport_;
  std::map<int, Trouble> out_of_reach_;  ///< So that the later tasks of one verb do not wait for them again.
};

}  // namespace tpu
