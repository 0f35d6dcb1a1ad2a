#pragma once

#include <cstdint>
#include <string_view>

#include "base/channel.h"

namespace tpu {

/// A piece of a script's output.
struct Chunk {
  Channel channel;
  std::string_view bytes;
  std::uint64_t offset = 0;  ///< Of its first byte, in the worker's log.
};

}  // namespace tpu
