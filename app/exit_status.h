#pragma once

#include <algorithm>

#include "job/site.h"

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
inline int exit_status(const Outcome& outcome) {
  const PodResult& pod = outcome.pod;
  const auto lost_name = [](const Result& worker) {
    return worker.was_kept_from_starting(NotStarted::Cause::name_taken);
  };
  if (pod.end == PodResult::End::interrupted) return kInterrupted;
  if (pod.end == PodResult::End::reader_left && pod.any(Status::stopped) &&
      std::ranges::none_of(pod.workers, &Result::may_be_running)) {
    return kReaderLeft;
  }
  if (std::ranges::all_of(pod.workers, lost_name)) return kBadInput;
  if (!outcome.health.gone.empty()) return kGone;
  if (pod.any(Status::timed_out)) return kTimedOut;
  if (pod.any(Status::failed)) return kFailed;
  if (pod.any(Status::unreachable) || pod.any(Status::lost)) return kNotReached;
  return pod.any(Status::stopped) ? kInterrupted : kSuccess;
}

}  // namespace tpu
