#pragma once

#include "base/text.h"

namespace tpu {

/// Rows of cells as lines with aligned columns.
std::string format_table(const std::vector<Strings>& rows);

}  // namespace tpu
