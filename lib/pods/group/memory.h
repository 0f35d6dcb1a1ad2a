#pragma once

#include "base/pod.h"
#include "gcloud/group_argv.h"

// A slice never changes its size, so its routes hold for as long as they lead to the same machines. Any
// other group may have grown, and so is believed only while a connection to it is open.
namespace tpu {

std::optional<Pod> recall_group(const GroupAddress& group);
void remember_group(const GroupAddress& group, const Pod& pod, bool is_slice);
void forget_group(const GroupAddress& group);

}  // namespace tpu
