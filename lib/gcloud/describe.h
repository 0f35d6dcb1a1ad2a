#pragma once

#include "gcloud/argv.h"
#include "gcloud/client.h"
#include "gcloud/description.h"
#include "ssh/pod.h"

// Questions that `gcloud ... describe` answers. Each throws if gcloud fails.
namespace tpu {

/// One that does not exist is an answer, not a failure.
std::vector<Description> describe(Gcloud& gcloud, Resource resource, const Strings& names);
/// The TPU or queued resource that the settings name.
Description describe_target(Gcloud& gcloud);

/// Throws PodGone, or std::runtime_error if it may yet become ready.
void require_ready(const Description& description, const std::string& name);

/// Polls until the target is ready or --wait runs out, telling `show` each state.
Description wait_until_ready(Gcloud& gcloud, const std::function<void(const std::string& state)>& show);

/// The internal addresses of the whole pod, in rank order.
Strings find_peers(Gcloud& gcloud, const Pod& pod);

/// Says so if one of these TPUs is preempted, stopped, deleted or made anew. Never throws for gcloud.
std::optional<std::string> find_gone_node(Gcloud& gcloud, const std::vector<Node>& nodes);

}  // namespace tpu
