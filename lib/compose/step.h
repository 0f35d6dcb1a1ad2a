#pragma once

#include <string>

#include "base/text.h"

namespace tpu {

/// Linux allows one argument 128 KiB, and the string is one argument of gcloud.
constexpr size_t kStringLimit = size_t{120} * 1024;

/// One part of a run, with its text in hand.
struct Step {
  enum class Kind {
    command,  ///< One --command.
    list,     ///< A file with no "#!"; like a command, it shares the run's shell.
    script,   ///< A file with "#!", run as a program of its own.
    recipe,
  };
  Kind kind;
  std::string label;  ///< What messages call it.
  std::string text;
  std::string file_name;  ///< A script's own name, which its $0 ends in; a recipe's name.
  Strings parameters;     ///< A recipe's, as quoted NAME=VALUE words.
  bool needs_peers = false;
  Strings given;            ///< The KEY=VALUE words of a recipe that were not left to their defaults.
  bool is_implied = false;  ///< We added it: a recipe that another needs, or the check of --venv.
  int revision = 0;         ///< A built-in recipe's; 0 for any other step.
  std::string python;       ///< The version that a recipe needs a new venv to have, if it matters.
};

}  // namespace tpu
