#pragma once

#include <string_view>

// Two cautious questions about shell text. Neither parses bash; that is left to bash.
namespace tpu {

/// Whether `text` is surely one plain command, so that "; " after it starts the next and
/// `set -e` sees its status.
bool is_simple_command(std::string_view text);

/// Whether `text` may read its positional parameters.
bool reads_arguments(std::string_view text);

}  // namespace tpu
