#pragma once

#include "job/fleet.h"

namespace tpu {

struct FetchSpec {
  std::string remote;
  fs::path folder;
  std::optional<int> parallel;
  bool allow_missing = false;
};

/// Copies a path from each chosen worker into a folder of its own. Throws BadInput if that cannot be made.
Outcome fetch(Fleet& fleet, const FetchSpec& spec);

}  // namespace tpu
