#pragma once

#include <cstdint>
#include <string>

#include "process/descriptor.h"

namespace tpu {

/// Text of any length, kept in memory while it is short and in a nameless file after that.
class Spool {
 public:
  /// Throws std::system_error if there is no room.
  void append(std::string_view text);
  std::uint64_t size() const { return on_disk_ + recent_.size(); }
  /// At most a block, and at most `limit` bytes, from `offset`. Empty at the end.
  std::string read(std::uint64_t offset, std::uint64_t limit = UINT64_MAX) const;

  bool operator==(const Spool& other) const;

 private:
  Descriptor file_;
  std::uint64_t on_disk_ = 0;
  std::string recent_;
};

}  // namespace tpu
