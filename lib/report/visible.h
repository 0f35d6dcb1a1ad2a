#pragma once

#include <string>
#include <string_view>

// Text that others wrote, such as a command, must not steer the terminal that shows it.
namespace tpu {

/// With each control character but newline and tab spelled out, as in "\x1b".
std::string visible(std::string_view text);

/// Without the sequences that set colours or move the cursor.
std::string without_styling(std::string_view text);

}  // namespace tpu
