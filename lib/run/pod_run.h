#pragma once

#include <map>

#include "process/loop.h"
#include "run/events.h"
#include "run/pod_result.h"
#include "run/task.h"
#include "run/transport.h"

namespace tpu {

/// See Provider::check_health.
using HealthCheck = std::function<Loop::Pending(const std::function<void(const Health&)>&)>;

/// What ties the workers of a task together.
struct RunRules {
  bool fail_fast = false;
  std::optional<int> parallel;
  std::optional<Time> leave_at;
  bool uploads_directly = false;
  /// For follow: leave as soon as a worker is out of touch, since that is no reason to stop the others.
  bool leaves_on_loss = false;
  /// For start: leave the scripts to themselves when all have run, and are well, for this long.
  std::optional<Duration> detach_after;
  /// Sees the output first, and says whether the listener should too.
  std::function<bool(size_t, const Chunk&)> tap;
  HealthCheck check_health;
  std::map<int, Trouble> out_of_reach;  ///< By rank: those that are not worth waiting for again.
};

/// Carries out a task on these workers. Ctrl-C stops a script that it started, and leaves any other.
PodResult run_on_pod(Loop& loop, Transport& transport, const Workers& workers, const Task& task,
                     const RunRules& rules, RunListener& listener);

}  // namespace tpu
