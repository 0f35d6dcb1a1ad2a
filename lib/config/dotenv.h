#pragma once

#include <map>

#include "base/errors.h"

namespace tpu {

/// Linux gives a new program 2 MiB for its arguments and variables together, and ours need some.
constexpr size_t kVariablesLimit = size_t{1024} * 1024;

/// Adds the variables of a dotenv file's text. A problem or a warning names `path` and the line, and never a
/// value.
void read_dotenv(std::string_view text, const std::string& path,
                 std::map<std::string, std::string>& variables, Problems& problems,
                 Problems* warnings = nullptr);

}  // namespace tpu
