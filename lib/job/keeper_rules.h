#pragma once

#include "config/specs.h"
#include "pods/lifecycle.h"
#include "run/pod_result.h"

// The decisions of keeping a job alive, as tables with no I/O. TPUs cost money and hold data, so each
// create and each delete needs its proof here.
namespace tpu {

/// What we may do about a pod, and what we know of its past.
struct Standing {
  bool may_create = false;
  bool waits_for_return = false;  ///< Of one that has died, which someone else may make again.
  bool is_persistent = false;     ///< A job depends on us, so no error of the cloud is final.
  bool is_expected =
      false;  ///< We saw it alive and did not see it die, so if it is missing, someone deleted it.
  bool has_died = false;
  bool has_asked = false;  ///< We have sent a create.
};

enum class Move { use, wait, create, replace, report_gone, report_error };
Move next_move(const PodState& sight, const Standing& standing);

/// How an attempt ended, by its workers' word.
enum class Verdict {
  unclear,  ///< A worker is out of touch, and may be running.
  succeeded,
  stopped,  ///< By someone, for good.
  lost,     ///< To a restart of a worker, or to a TERM from outside.
  timed_out,
  failed,
};
Verdict judge_attempt(const PodResult& result);

/// How often a job has been launched again for one kind of reason.
struct Tally {
  int used = 0;
  int in_a_row = 0;  ///< With no long run between them.

  /// Counts one more, and gives the pause before it; nothing if `allowed` is used up.
  std::optional<Duration> take(std::optional<int> allowed, Clock::duration ran_for);
};

}  // namespace tpu
