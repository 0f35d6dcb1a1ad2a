#pragma once

#include "job/fleet.h"
#include "job/plan.h"

namespace tpu {

/// Waits for the pod if that was asked for, finds it and runs the job there.
std::variant<Outcome, RanWithoutUs> launch(Site& site, Plan plan);

/// Runs a job, whose uploads have been listed, on a pod that has been found.
Outcome launch_on(Fleet& fleet, const Plan& plan);

}  // namespace tpu
