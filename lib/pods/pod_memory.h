#pragma once

#include <optional>

#include "base/pod.h"

// Routes are kept beside their masters' sockets, and outlast them, so that a later run needs no gcloud. A key
// starts with the target's prefix, and names everything that picks the pod or the login.
namespace tpu {

std::optional<Pod> recall_pod(const std::string& key);
void remember_pod(const std::string& key, const Pod& pod);
void forget_pod(const std::string& key);

}  // namespace tpu
