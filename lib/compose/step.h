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
  std::string file_name;  ///< A script's own name, which its $0 ends in.
  Strings parameters;     ///< A recipe's, as quoted NAME=VALUE words.
  bool needs_peers = false;
};

}  // namespace tpu
