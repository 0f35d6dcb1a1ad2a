#pragma once

#include "compose/composer.h"

// A script as a person reviews it: their own steps, without our wrapper.
namespace tpu {

/// The lines of the user's commands and files as written, and each recipe's name with the values given to it.
Strings shown_steps(const Composition& composition);

/// How many lines of the script those leave out.
size_t folded_lines(const Composition& composition);

}  // namespace tpu
