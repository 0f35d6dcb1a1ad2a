#pragma once

#include "config/specs.h"

// The user's own say in how ssh connects.
namespace tpu {

/// The words of --ssh_flag.
Strings ssh_flag_words(const ConnectionSpec& connection);

/// The ssh configuration that applies with these flags, which decides where a name leads, and the agent
/// that it may forward. A kept connection serves only while this stays the same.
std::string ssh_config_text(const Strings& flags);

}  // namespace tpu
