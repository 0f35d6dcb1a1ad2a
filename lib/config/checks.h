#pragma once

#include "config/flags.h"

namespace tpu {

/// Adds what is wrong with the settings as a whole. `taken` is what the verb's request holds of them.
void check_request(const CommandLine& line, const Settings& taken, Problems& problems);

}  // namespace tpu
