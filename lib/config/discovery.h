#pragma once

#include <optional>
#include <vector>

#include "base/files.h"

// Where config files are found when none is named.
namespace tpu {

constexpr const char* kProjectConfig = "tpu-config.toml";

/// accelerate's, the user's and the current folder's, as far as they exist, weakest first.
std::vector<fs::path> discover_files();

/// The nearest tpu-config.toml above the current folder, up to the root of the checkout or the home.
/// Throws BadInput if it is someone else's.
std::optional<fs::path> find_in_parents();

}  // namespace tpu
