#pragma once

#include "config/settings.h"

namespace tpu {

/// The settings as TOML that means the same wherever it is saved, each origin in a comment.
std::string show_config(const Settings& settings);

}  // namespace tpu
