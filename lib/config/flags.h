#pragma once

#include "config/layer.h"

namespace tpu {

struct CommandLine {
  const Verb* verb;
  Layer layer;
  Strings operands;
  Strings arguments;
};

/// Reads the words after the program's name.
CommandLine parse_command_line(Strings argv, Problems& problems);

}  // namespace tpu
