#pragma once

#include "base/pod.h"
#include "config/specs.h"
#include "gcloud/client.h"
#include "gcloud/group_description.h"

namespace tpu {

/// Logs in to the VMs, which `pod` has in the same order, and adds to their metadata what they know of
/// themselves. Throws std::runtime_error if one is another machine, or with `needs_all` does not answer.
void ask_identities(Gcloud& gcloud, const ConnectionSpec& connection, const Pod& pod, std::vector<Vm>& vms,
                    bool needs_all);

}  // namespace tpu
