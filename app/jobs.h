#pragma once

#include "config/requests.h"
#include "context.h"
#include "job/logs.h"
#include "report/job_status.h"

// What the verbs share about this computer's stored jobs.

namespace tpu {

/// Nothing until its results have been dealt with.
std::optional<int> exit_status_of(const KeeperState& state);

/// Whether `target`, which now means `pod`, meant the job's pod at its launch, wherever gcloud has been
/// pointed since.
bool was_launched_on(const Job& job, const TargetSpec& target, PodAddress pod);

/// The jobs of the pod that `wanted` means, or all of them, oldest first. Where `target` leaves the project
/// or the zone to gcloud and there is no such job, those that are not over count though gcloud has been
/// pointed elsewhere since.
std::vector<StoredJob> find_jobs(const TargetSpec& target, const std::string& wanted);

/// Gives when the latest job of a name was launched on the pod, or 0. `target` must outlive it.
std::function<UnixMs(const std::string&)> launch_times(const TargetSpec& target);

/// The latest that is not over, or else the latest. `jobs` must not be empty.
const StoredJob& most_relevant(const std::vector<StoredJob>& jobs);

/// Makes the context's pod that of `job`, in its project and its zones. Call it before `Context::site`.
void aim_at(Context& context, const Job& job, TargetSpec target, const ConnectionSpec& connection);

/// Whether a keeper is waiting for the pod. Asking its workers would then take a minute, and fail.
bool awaits_pod(const std::vector<StoredJob>& jobs);

/// Finds the run that `wanted` means, on the pod or in the history. `job` is the stored job of that name, or
/// null. An earlier job's run is never taken for its; but a later run of its name is, and then `job` is set
/// to null.
Sighting find_run_of(Site& site, const StoredJob*& job, const std::string& wanted,
                     std::optional<int> attempt);

/// For a verb that someone is waiting for.
void hurry(Context& context);

/// Calls `follow`, and breaks it off at the --timeout of attach.
bool ends_in_time(Context& context, const AttachRequest& request, const std::function<void()>& follow);

/// With what the folder alone knows of the TPU.
JobStatus status_by_folder(const StoredJob& stored);

/// Adds what the API says of the job's pod.
void show_pod_state(const PodState& pod, JobStatus& status);

/// "running", "succeeded", or how the first worker that did not succeed has ended.
std::string state_of_run(const RunRecord& run);

/// The names of the runs that are live on any worker. Throws std::runtime_error if one does not answer.
Strings live_runs(Site& site);

/// Says what became of an ended job's results and TPU.
void tell_what_is_left(Context& context, const StoredJob& stored);

}  // namespace tpu
