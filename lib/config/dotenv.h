#pragma once

#include <map>

#include "base/errors.h"

namespace tpu {

/// Adds the variables of a dotenv file's text. A problem names `path` and the line, and never a value.
void read_dotenv(std::string_view text, const std::string& path,
                 std::map<std::string, std::string>& variables, Problems& problems);

}  // namespace tpu
