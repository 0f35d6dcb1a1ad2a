#pragma once

#include "config/requests.h"
#include "context.h"
#include "vertex/custom_job.h"

// attach, logs, status and stop, for a job that submit started. Each gives the exit status. It gives nothing,
// and starts no process, if the request means a run on a pod.
namespace tpu {

/// When the pod's newest kept job of that name was launched; 0 if it has none. It is called only if a pod is
/// named and a submitted job has the name too. The runs in the pod's history count in any case.
using KeptSince = std::function<UnixMs(const std::string& name)>;

std::optional<int> attach_to_submitted(Context& context, const AttachRequest& request,
                                       const KeptSince& kept = {});
std::optional<int> logs_of_submitted(Context& context, const LogsRequest& request,
                                     const KeptSince& kept = {});
std::optional<int> status_of_submitted(Context& context, const StatusRequest& request,
                                       const KeptSince& kept = {});
std::optional<int> stop_submitted(Context& context, const StopRequest& request, const KeptSince& kept = {});

/// So that those verbs find it. Gives the shortest word by which they will.
std::string remember_submitted(Context& context, const Submission& submission, const CustomJob& job);

/// Shows the job until it ends, says how it ended, and gives its exit status.
int follow_submitted(Context& context, VertexService& service, const CustomJob& job,
                     const FollowRules& rules);

/// Says with which commands the user can follow and cancel the job that `word` names.
void say_job_hints(Context& context, const std::string& word);

}  // namespace tpu
