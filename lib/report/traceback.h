#pragma once

#include <array>

#include "base/chunk.h"
#include "base/text.h"

namespace tpu {

/// The last Python traceback in one worker's output, unless the script plainly went on working after it.
class Traceback {
 public:
  void add(const Chunk& chunk);

  /// With those that it is chained to; empty if there is none.
  Strings lines() const;
  /// Equal for two that differ only in ranks, addresses, other numbers in messages, and folders.
  Strings shape() const;
  /// When it began; 0 if there is none.
  UnixMs time() const { return text_.empty() ? 0 : time_; }

 private:
  std::array<std::string, 2>
      recent_;  ///< Enough to find a heading that two chunks share, and the line before it.
  std::string text_;
  std::string label_;  ///< What stands before the heading, such as PyTorch's "[rank1]: ".
  Channel channel_ = kErr;
  UnixMs time_ = 0;
};

}  // namespace tpu
