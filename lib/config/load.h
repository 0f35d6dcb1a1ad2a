#pragma once

#include "config/flags.h"

namespace tpu {

/// Merges the defaults, the config files, the chosen profiles and the flags; later wins.
Settings load_settings(const CommandLine& line, Problems& problems);

/// The flags in use that gcloud alone could not honour. A run with none is plain.
Strings beyond_gcloud(const Settings& settings);

}  // namespace tpu
