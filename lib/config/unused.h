#pragma once

#include "config/flags.h"

// Flags that would have no effect. Keys are mostly spared, since all verbs share a config file.
namespace tpu {

/// Adds a problem for each flag whose being ignored would change the outcome.
void refuse_ignored(const CommandLine& line, const Settings& settings, Problems& problems);

/// A warning for each of the others.
Strings unused_flags(const CommandLine& line, const Settings& settings);

}  // namespace tpu
