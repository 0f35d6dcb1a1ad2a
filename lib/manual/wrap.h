#pragma once

#include <string>
#include <string_view>

namespace tpu {

constexpr size_t kHelpWidth = 80;

/// Fills `text` to `width`, going on from `line` and indenting the lines after it.
std::string wrap(std::string line, std::string_view text, size_t indent, size_t width = kHelpWidth);

}  // namespace tpu
