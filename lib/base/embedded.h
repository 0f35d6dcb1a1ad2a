#pragma once

#include <map>
#include <string_view>

namespace tpu {

/// The files compiled into the binary, by their path in the repository.
const std::map<std::string_view, std::string_view>& embedded_files();

}  // namespace tpu
