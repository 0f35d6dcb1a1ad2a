#pragma once

#include "config/flags.h"

namespace tpu {

/// Merges the defaults, the config files, the chosen profiles and the flags; later wins.
Settings load_settings(const CommandLine& line, Problems& problems);

/// What is doubtful about settings that have loaded without a problem.
Strings warnings_about(const CommandLine& line, const Settings& settings);

/// The flags in use that gcloud alone could not honour. A run with none is plain.
Strings beyond_gcloud(const Settings& settings);

}  // namespace tpu
