#pragma once

#include "base/errors.h"
#include "config/settings.h"
#include "ssh/pod.h"

namespace tpu {

/// The machines of --hosts as a pod of one slice, reached under the user's own ssh config.
Pod pod_of_hosts(const Settings& settings, Problems& problems);

/// The words of --ssh_flag.
Strings ssh_flag_words(const Settings& settings);

/// The ssh configuration that applies with these flags, which decides where a name leads.
std::string ssh_config_text(const Strings& flags);

}  // namespace tpu
