#pragma once

#include "base/errors.h"
#include "config/specs.h"
#include "protocol/requests.h"

namespace tpu {

/// The variables of --env_file and --env, with the local value of each that was given by name alone.
Variables resolve_environment(const VariablesPart& spec, const Origins& origin, Problems& problems,
                              Problems* warnings = nullptr);

}  // namespace tpu
