#pragma once

#include <vector>

#include "base/files.h"
#include "base/text.h"

namespace tpu {

struct Parameter {
  std::string name;
  std::string help;
  std::optional<std::string> fallback;  ///< The default; without one it is required.
  Strings choices;
  bool is_list = false;
  bool is_path = false;
};

struct Recipe {
  std::string name;
  fs::path path;  ///< Empty for a built-in one.
  std::string description;
  Strings needs;
  bool needs_peers = false;
  std::string python;  ///< The version that it needs a new venv to have, if it matters.
  int revision =
      0;  ///< What --once knows a built-in recipe by, in place of its script; 0 for the user's own.
  std::vector<Parameter> parameters;
  std::string script;
};

Strings built_in_recipes();
/// A built-in recipe by name, or the user's own by path. Throws BadInput.
Recipe load_recipe(const std::string& name_or_path);

}  // namespace tpu
