#pragma once

#include <string>

#include "compose/recipe.h"
#include "config/table.h"

// The texts that are derived from the table of settings and from the recipes.
namespace tpu {

/// One screen: for the main job the verbs and the common flags, and for another verb its own flags.
std::string help_text(const Verb& verb);
/// For the main job everything; for another verb, every flag that it takes.
std::string full_help_text(const Verb& verb);
std::string man_page();
/// docs/reference.md.
std::string reference_page();
std::string bash_completion();
std::string zsh_completion();

std::string recipe_list();
std::string recipe_help(const Recipe& recipe);

}  // namespace tpu
