#pragma once

#include <map>

#include "config/layer.h"

namespace tpu {

struct ConfigFile {
  Layer layer;
  std::map<std::string, Layer> profiles;
};

ConfigFile read_toml_config(std::string_view text, const fs::path& path, Problems& problems);

}  // namespace tpu
