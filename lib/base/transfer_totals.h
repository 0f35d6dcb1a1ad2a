#pragma once

#include <cstddef>
#include <cstdint>

namespace tpu {

/// What has been moved to or from one worker so far.
struct TransferTotals {
  size_t files = 0;
  std::uint64_t bytes = 0;
  size_t links_left_out = 0;

  TransferTotals& operator+=(const TransferTotals& more) {
    files += more.files;
    bytes += more.bytes;
    links_left_out += more.links_left_out;
    return *this;
  }
};

}  // namespace tpu
