#pragma once

#include <cstddef>
#include <cstdint>

namespace tpu {

/// What rsync has done with one worker so far.
struct TransferTotals {
  size_t files = 0;
  std::uint64_t bytes = 0;
  size_t links_left_out = 0;
};

}  // namespace tpu
