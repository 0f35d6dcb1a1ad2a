#pragma once

#include "pods/inventory.h"

namespace tpu {

/// What `tpu-config list` prints: a table, or JSON Lines.
std::string format_inventory(const std::vector<Holding>& holdings, bool json);

}  // namespace tpu
