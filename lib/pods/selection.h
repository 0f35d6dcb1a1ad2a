#pragma once

#include "base/pod.h"
#include "config/specs.h"

namespace tpu {

/// The workers that --worker and --node pick. Throws BadInput if the pod is not as `target` expects.
Workers choose_workers(const TargetSpec& target, const Pod& pod);

}  // namespace tpu
