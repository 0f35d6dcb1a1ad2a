#pragma once

#include "base/files.h"

namespace tpu {

/// All of it has been checked, so none needs escaping. `project` may be empty.
struct FirstPod {
  std::string name, zone, type, project;
  bool spot = false;
};

/// The tpu-config.toml that init writes for the project in `folder`.
std::string first_config(const FirstPod& pod, const fs::path& folder);

}  // namespace tpu
