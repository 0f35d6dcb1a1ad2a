#pragma once

#include "job/fleet.h"
#include "job/plan.h"

namespace tpu {

/// How a job is listed.
std::string title_of(const Composition& composition);
std::string recorded_arguments(const Composition& composition);

struct Launched {
  std::variant<Outcome, RanWithoutUs> result;
  bool ended_in_setup = false;
};

/// Creates the pod or waits for it, if that was asked for, finds it, and runs the setup and the job there.
Launched launch(Site& site, Plan plan, std::optional<Plan> setup, bool create);

/// Runs a job, whose uploads have been listed, on a pod that has been found.
Outcome launch_on(Fleet& fleet, const Plan& plan);

}  // namespace tpu
