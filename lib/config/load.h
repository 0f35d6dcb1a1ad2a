#pragma once

#include "config/flags.h"

namespace tpu {

/// The built-in defaults alone.
const Settings& default_settings();

/// Merges the defaults, the config files, the chosen profiles and the flags; later wins.
Settings load_settings(const CommandLine& line, Problems& problems);

/// What --setup runs: the files' top-level keys and that profile's, as under --once, on the job's pod.
Settings load_setup(const Settings& job, Problems& problems);

/// The flags in use that gcloud alone could not honour. A run with none is plain.
Strings beyond_gcloud(const Settings& settings);

}  // namespace tpu
