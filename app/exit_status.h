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

/// The one place where exceptions become messages and exit statuses.
inline int report_errors(const std::function<void(std::string_view, int)>& say,
                         const std::function<int()>& action) {
  const auto complain = [&](const std::exception& error, int status) {
    say(error.what(), status);
    return status;
  };
  try {
    return action();
  } catch (const BadInput& error) {
    return complain(error, kBadInput);
  } catch (const PodGone& error) {
    return complain(error, kGone);
  } catch (const std::exception& error) {
    return complain(error, kNotReached);
  } catch (const Interrupted&) {
    say("interrupted", kInterrupted);
    return kInterrupted;
  }
}

/// One status for the pod. Workers that we stopped yield to whatever made us stop them.
inline int exit_status(const Outcome& outcome) {
  const PodResult& pod = outcome.pod;
  if (pod.end == PodResult::End::interrupted) return kInterrupted;
  if (std::ranges::any_of(pod.workers, &Result::was_turned_away) &&
      std::ranges::all_of(pod.workers, &Result::is<NotStarted>))
    return kBadInput;
  if (!pod.health.gone.empty()) return kGone;
  if (pod.any(Status::timed_out)) return kTimedOut;
  if (pod.any(Status::failed)) return kFailed;
  if (pod.any(Status::unreachable) || pod.any(Status::lost) || outcome.in_doubt) return kNotReached;
  if (!pod.any(Status::stopped)) return kSuccess;
  const bool is_quiet =
      pod.end == PodResult::End::reader_left && std::ranges::none_of(pod.workers, &Result::may_be_running);
  return is_quiet ? kReaderLeft : kInterrupted;
}

}  // namespace tpu
