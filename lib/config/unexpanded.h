#pragma once

#include "config/flags.h"

// Values that look as if a shell were to expand them, which none will. No message shows a variable's value.
namespace tpu {

/// Whether `text` has $(...), ${...}, or a $ before what looks like a variable's name rather than a part of a
/// password.
bool has_shell_expansion(std::string_view text);
/// Whether `value` is a path, or a list of paths, of which one starts with ~.
bool has_leading_tilde(std::string_view value);

/// What to say of a variable that has either.
std::string unexpanded_variable(const std::string& name);

/// A warning for each such value that the verb takes, with its origin.
Strings unexpanded_values(const Verb& verb, const Settings& settings);

}  // namespace tpu
