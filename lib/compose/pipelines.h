#pragma once

#include <string_view>
#include <vector>

#include "base/text.h"

namespace tpu {

/// Two or more commands that `|` or `|&` joins.
struct Pipeline {
  size_t begin = 0, end = 0;      ///< In the text. A `!` or `time` in front lies outside.
  std::vector<Strings> commands;  ///< Each one's words as written; none for a compound command.
  bool in_background = false;
};

/// Those of a bash text, but not those in heredocs, backquotes or quotes. It knows only enough of the
/// grammar to find them, and gives none at all for a text that it cannot follow to the end.
std::vector<Pipeline> find_pipelines(std::string_view text);

}  // namespace tpu
