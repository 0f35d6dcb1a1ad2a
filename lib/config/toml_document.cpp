#include "config/toml_document.h"

#include <fmt/format.h>

#include "base/errors.h"

namespace tpu {

toml::table parse_toml(std::string_view text, const std::string& name) {
  // toml++ limits nested values but not dotted keys, and recurses once a level.
  constexpr std::ptrdiff_t kMostDots = 10'000;
  if (std::ranges::count(text, '.') > kMostDots) {
    throw BadInput(fmt::format("{}: may nest too deeply, with over {} dots; move long text to a command_file",
                               name, kMostDots));
  }
  try {
    return toml::parse(text, name);
  } catch (const toml::parse_error& error) {
    throw BadInput(
        fmt::format("{}:{}: not valid TOML: {}", name, error.source().begin.line, error.description()));
  }
}

std::string origin_of(const toml::node& node) {
  const toml::source_region& source = node.source();
  return fmt::format("{}:{}", source.path ? *source.path : "", source.begin.line);
}

}  // namespace tpu
