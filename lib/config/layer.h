#pragma once

#include <vector>

#include "base/errors.h"
#include "base/files.h"
#include "config/table.h"

namespace tpu {

/// A flag or a key, with its values as text.
struct Assignment {
  const Setting* setting;
  Strings values;
  std::string origin;
};

/// What one source of settings says: a file, a profile or the command line.
using Layer = std::vector<Assignment>;

/// Checks a layer and puts it over `settings`.
void apply_layer(const Layer& layer, Settings& settings, Problems& problems);

/// `value`, with the local path in it starting at `folder` and "~" spelled out.
std::string rebase(const Setting& setting, const std::string& value, const fs::path& folder);

}  // namespace tpu
