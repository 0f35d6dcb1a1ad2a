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
  bool is_off = false;  ///< From --no_KEY, for a setting that is no switch. It has no values.

  /// Whether it asks for something, rather than for its absence.
  bool turns_on() const { return !is_off && !(setting->is_switch() && values == Strings{"false"}); }
};

/// What one source of settings says: a file, a profile or the command line.
using Layer = std::vector<Assignment>;

/// Checks a layer and puts it over `settings`.
void apply_layer(const Layer& layer, Settings& settings, Problems& problems);

/// `value`, with the local path in it starting at `folder` and "~" spelled out.
std::string rebase(const Setting& setting, const std::string& value, const fs::path& folder);

}  // namespace tpu
