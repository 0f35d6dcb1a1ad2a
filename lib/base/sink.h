#pragma once

#include <cstddef>
#include <string_view>

#include "base/channel.h"

namespace tpu {

/// Where our own output goes.
class Sink {
 public:
  virtual ~Sink() = default;
  /// Never blocks.
  virtual void write(Channel channel, std::string_view bytes) = 0;
  /// Whether the reader is behind, so that producers should wait.
  virtual bool congested() const = 0;
  /// The errno that ended stdout, or 0.
  virtual int failure() const = 0;
  virtual bool is_terminal(Channel channel) const = 0;
  virtual size_t columns() const = 0;
};

}  // namespace tpu
