#pragma once

#include <string>

#include "compose/recipe.h"
#include "config/table.h"

// The texts that are derived from the table of settings and from the recipes.
namespace tpu {

/// All of it for the main job; for another verb, only what applies to it.
std::string help_text(const Verb& verb);
std::string man_page();
/// docs/reference.md.
std::string reference_page();
std::string bash_completion();
std::string zsh_completion();

std::string recipe_list();
std::string recipe_help(const Recipe& recipe);

}  // namespace tpu
