#pragma once

#include "config/layer.h"

namespace tpu {

/// Where accelerate keeps its default config.
fs::path accelerate_default_config();
/// Whether the name ends as one of accelerate's YAML or JSON files does.
bool is_accelerate_config(const fs::path& path);
/// Takes the four keys that `accelerate tpu-config` uses, and ignores the rest.
Layer read_accelerate_config(const std::string& text, const fs::path& path, Problems& problems);

}  // namespace tpu
