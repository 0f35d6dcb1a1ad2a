#pragma once

#include <cstdint>
#include <string_view>

#include "base/channel.h"
#include "base/duration.h"

namespace tpu {

/// A piece of a script's output.
struct Chunk {
  Channel channel;
  std::string_view bytes;
  std::uint64_t offset = 0;  ///< Of its first byte, in the worker's log.
  UnixMs time = 0;           ///< When it was written, to a tenth of a second or so; 0 if that is not known.
};

}  // namespace tpu
