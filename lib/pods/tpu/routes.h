#pragma once

#include "gcloud/argv.h"
#include "gcloud/client.h"
#include "pods/provider.h"

namespace tpu {

/// A name for everything that picks the pod or the login, starting with the target's prefix.
std::string pod_key(const TpuAddress& tpu);

/// Lets gcloud do what it is good at (credentials, keys, addresses, IAP) and takes the ssh commands
/// that it would have run. With `plain_script`, gcloud is started exactly as --debug shows; otherwise
/// it gets "true", which is harmless if it bypasses our link.
std::variant<Pod, RanWithoutUs> capture_routes(Gcloud& gcloud, const TpuAddress& tpu,
                                               const std::optional<std::string>& plain_script);

}  // namespace tpu
