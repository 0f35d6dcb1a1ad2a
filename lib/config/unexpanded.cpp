#include "config/unexpanded.h"

#include <fmt/format.h>

namespace tpu {
namespace {

/// HOME or MY_DIR anywhere; any other name only as a whole folder of a path.
bool starts_with_variable(std::string_view text, bool starts_word) {
  constexpr std::string_view kLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  const std::string_view name = text.substr(0, text.find_first_not_of(kLetters));
  if (!is_identifier(name)) return false;
  const bool is_upper_case = std::ranges::none_of(name, [](char c) { return c >= 'a' && c <= 'z'; });
  return (is_upper_case && name.size() >= 2) || (starts_word && text.substr(name.size()).starts_with('/'));
}

}  // namespace

bool has_shell_expansion(std::string_view text) {
  if (text.size() > 2 && text.starts_with('`') && text.ends_with('`')) return true;
  const size_t last_close = text.find_last_of(")}");
  for (size_t at = text.find('$'); at != std::string_view::npos; at = text.find('$', at + 1)) {
    const char before = at == 0 ? ' ' : text[at - 1];
    if (before == '$' || before == '\\') continue;
    const std::string_view rest = text.substr(at + 1);
    const bool is_closed = last_close != std::string_view::npos && last_close > at;
    if (is_closed && (rest.starts_with('(') || rest.starts_with('{'))) return true;
    if (starts_with_variable(rest, contains(" /:=", std::string_view(&before, 1)))) return true;
  }
  return false;
}

bool has_leading_tilde(std::string_view value) {
  return value == "~" || value.starts_with("~/") || contains(value, ":~/") || contains(value, "=~/");
}

std::string unexpanded_variable(const std::string& name) {
  return fmt::format(
      "{0} is sent as it is written, with no ~ or $ expanded; "
      "a worker would expand export {0}=... in a step",
      name);
}

Strings unexpanded_values(const Verb& verb, const Settings& settings) {
  Problems warnings;
  for (const std::string& entry : verb.takes("env") ? settings.env : Strings()) {
    const auto [name, value] = cut(entry, '=');
    if (has_shell_expansion(value) || has_leading_tilde(value))
      warnings.add(settings.variable_origins.at(name), unexpanded_variable(name));
  }
  for (const std::string& name : words("workdir venv upload fetch log_dir recipe create_flag")) {
    const Setting& setting = *find_setting(name);
    if (!setting.is_used_by(verb) || std::ranges::none_of(setting.values(settings), has_shell_expansion))
      continue;
    warnings.add(settings.origin(setting.key()),
                 fmt::format("{} is taken as it is written, with no $ expanded; for the home, write ~",
                             setting.key()));
  }
  return warnings.messages();
}

}  // namespace tpu
