#pragma once

#include "base/errors.h"
#include "compose/step.h"
#include "config/specs.h"

namespace tpu {

/// Reads the files and recipes that the settings name, and gives the run's steps in order.
std::vector<Step> gather_steps(const StepSpec& spec, Problems& problems);

}  // namespace tpu
