#pragma once

#include "keeper/store/job.h"

// The migration of what a keeper of 0.2 left in the history, before jobs had folders of their own.

namespace tpu {

struct OldJob {
  fs::path folder;
  std::string name;
  int keeper = 0;  ///< Its pid, if it is still alive.
  Progress progress;
  UnixMs deadline = 0;

  /// Whether `job` has its steps and arguments. Its variables were not recorded.
  bool is_same_as(const Job& job) const;
  /// Gives `job` its id, its deadline and the uploads that it froze.
  void pass_on_to(Job& job) const;
  /// Ends its keeper, which leaves the workers as they are, and forgets the job.
  void dismiss(Loop& loop) const;
};

/// Those that are not over.
std::vector<OldJob> old_jobs_of(const PodAddress& pod);

}  // namespace tpu
