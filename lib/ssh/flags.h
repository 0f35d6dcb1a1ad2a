#pragma once

#include "config/specs.h"

// The user's own say in how ssh connects.
namespace tpu {

/// The words of --ssh_flag.
Strings ssh_flag_words(const ConnectionSpec& connection);

/// The ssh configuration that applies with these flags, which decides where a name leads.
std::string ssh_config_text(const Strings& flags);

}  // namespace tpu
