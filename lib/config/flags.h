#pragma once

#include "config/layer.h"

namespace tpu {

struct CommandLine {
  const Verb* verb;
  Layer layer;
  Strings operands;
  Strings arguments;
};

/// Reads the words after the program's name. Throws BadInput for another tool's verb, since the rest
/// would make no sense to us.
CommandLine parse_command_line(Strings argv, Problems& problems);

}  // namespace tpu
