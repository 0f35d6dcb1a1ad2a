#pragma once

#include "base/errors.h"
#include "run/programs.h"

namespace tpu {

/// The variables of --env, with the local value of each that was given by name alone.
Variables resolve_environment(const Settings& settings, Problems& problems);

}  // namespace tpu
