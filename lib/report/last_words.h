#pragma once

#include "report/traceback.h"

namespace tpu {

/// The end of one worker's output, kept for the summary.
class LastWords {
 public:
  void add(const Chunk& chunk);

  const Traceback& traceback() const { return traceback_; }

  /// The last few lines of stdout, then of stderr.
  Strings lines() const;
  /// Where the string said that it stopped with this status: "setup.txt:4: pip install jax".
  std::optional<std::string> failure_place(int status) const;

 private:
  void keep(const Chunk& chunk);
  Strings all_lines(Channel channel) const;

  std::array<std::string, 2> text_;
  Traceback traceback_;
  /// Of the current line of stderr, for as long as it may be one of the stacks that a worker adds.
  std::optional<std::string> line_start_ = "";
  bool is_in_stack_line_ = false;
};

}  // namespace tpu
