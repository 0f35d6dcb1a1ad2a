#pragma once

#include <optional>

#include "config/settings.h"
#include "ssh/pod.h"

// Routes are kept beside their masters' sockets, so that a repeat run needs no gcloud.
namespace tpu {

/// A name for everything that picks the pod or the login, starting with the target's prefix.
std::string pod_key(const Settings& settings);

std::optional<Pod> recall_pod(const Settings& settings);
void remember_pod(const Settings& settings, const Pod& pod);
void forget_pod(const Settings& settings);

}  // namespace tpu
