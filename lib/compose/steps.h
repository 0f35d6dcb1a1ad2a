#pragma once

#include "base/errors.h"
#include "compose/step.h"
#include "config/specs.h"

namespace tpu {

/// Reads the files and recipes that the settings name, and gives the run's steps in order.
std::vector<Step> gather_steps(const StepSpec& spec, Problems& problems);

/// The version that these steps' recipes need a new venv to have; empty if any will do.
std::string python_needed(const std::vector<Step>& steps);

}  // namespace tpu
