#pragma once

#include "config/flags.h"

namespace tpu {

/// A warning for each flag that would have no effect. Keys are spared, since all verbs share a config file.
Strings unused_flags(const CommandLine& line, const Settings& settings);

/// For submit, which must not build an image and start a job without something that was asked for.
void refuse_pod_flags(const CommandLine& line, const Settings& settings, Problems& problems);

}  // namespace tpu
