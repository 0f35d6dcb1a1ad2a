#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace tpu {

/// These files of protocol/worker/ and those that they need, each once. record.sh comes only if it is named.
/// Comments and indentation are left out, since every worker would have to receive and skip them.
std::string worker_sources(std::initializer_list<std::string_view> files);

}  // namespace tpu
