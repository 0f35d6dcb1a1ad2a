#pragma once

#include <toml++/toml.h>

#include <string>
#include <string_view>

namespace tpu {

/// Parses a config or a recipe. Throws BadInput, with the line.
toml::table parse_toml(std::string_view text, const std::string& name);
/// "name:line" of a value.
std::string origin_of(const toml::node& node);

}  // namespace tpu
