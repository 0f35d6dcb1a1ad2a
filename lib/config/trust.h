#pragma once

#include <functional>

#include "config/layer.h"

// A cloned repository must not be able to run programs on this computer, to read its secrets, or to do what
// is costly, merely because the user stands in its folder.
namespace tpu {

/// Drops what a tpu-config.toml that was found, not named, may not say, and adds a problem for each.
void refuse_untrusted(Layer& layer, const fs::path& file, bool is_profile, Problems& problems);

/// Whether that key's value comes from such a file, outside any profile.
bool is_unasked(const Settings& settings, const std::string& key);

/// Adds a problem for each local path of `settings` that leads to the hidden files of the home, where keys
/// and tokens are, if `is_suspect` says that nobody asked for its key.
void refuse_private_paths(const Settings& settings,
                          const std::function<bool(const std::string& key)>& is_suspect, Problems& problems);

}  // namespace tpu
