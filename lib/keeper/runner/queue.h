#pragma once

#include "keeper/store/job_folder.h"
#include "protocol/records.h"

// What the other jobs of a pod mean to a new one: which it must wait for, and which TPU they are on.

namespace tpu {

/// The job that --after names, as this computer has it stored.
struct Forerunner {
  std::optional<StoredJob> stored;
  event::Awaited answer;
  bool is_sure = false;  ///< Otherwise a later run of that name may be on the workers.
};

/// `jobs` are those of the pod, oldest first. With `is_joining`, a place in the queue that is taken is
/// refused.
Forerunner find_forerunner(const Job& job, const std::vector<StoredJob>& jobs, bool is_joining);

/// With what the workers have of that name.
event::Awaited judge_forerunner(const Job& job, const Forerunner& known, const std::vector<RunRecord>& runs);

/// Returns when it no longer holds up the queue, or has gained or lost its keeper.
void wait_for_news(Loop& loop, const StoredJob& stored);

/// Whether the job of that name was queued before `ended`. It then does not take over a lingering TPU.
bool was_queued(const std::vector<StoredJob>& jobs, const std::string& name, UnixMs ended);

/// The TPU that one of `jobs` is on or has just left, and that none of them is about to delete.
std::optional<JobTpu> tpu_in_use(const Job& job, const std::vector<StoredJob>& jobs, UnixMs now);

}  // namespace tpu
