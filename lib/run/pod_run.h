#pragma once

#include "run/events.h"
#include "run/task.h"
#include "ssh/masters.h"

namespace tpu {

struct RunRules {
  bool fail_fast = false;
  std::optional<int> parallel;
  /// Whether nobody reads our output any more, as after `| head`. It acts as a quiet Ctrl-C.
  std::function<bool()> reader_gone;
};

/// Carries out a task on these workers. Ctrl-C stops a script that it started, and leaves any other.
PodResult run_on_pod(Loop& loop, Masters& masters, const std::vector<const Route*>& routes, const Task& task,
                     const RunRules& rules, RunListener& listener);

}  // namespace tpu
