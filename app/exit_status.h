#pragma once

#include <algorithm>

#include "run/result.h"

namespace tpu {

// Scripts depend on these numbers.
constexpr int kSuccess = 0;
constexpr int kFailed = 1;
constexpr int kBadInput = 2;
constexpr int kNotReached = 3;
constexpr int kGone = 4;
constexpr int kTimedOut = 124;
constexpr int kInterrupted = 130;
constexpr int kReaderLeft = 141;

/// One status for the pod. Workers that --fail_fast stopped yield to the one that caused it.
inline int exit_status(const PodResult& pod, bool tpu_is_gone) {
  if (pod.interrupted) return kInterrupted;
  if (std::ranges::all_of(pod.workers, &Result::name_taken)) return kBadInput;
  if (tpu_is_gone) return kGone;
  if (pod.any(Status::timed_out)) return kTimedOut;
  if (pod.any(Status::failed)) return kFailed;
  if (pod.any(Status::unreachable) || pod.any(Status::lost)) return kNotReached;
  return pod.any(Status::stopped) ? kInterrupted : kSuccess;
}

}  // namespace tpu
