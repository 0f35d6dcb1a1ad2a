#pragma once

#include <string_view>

#include "process/descriptor.h"
#include "process/loop.h"

namespace tpu {

/// One end of a socket or pipe, read and written without blocking. It may be destroyed from its own callback.
class Stream {
 public:
  /// Gets each piece that arrives, and an empty one at the end.
  using Reader = std::function<void(std::string_view)>;

  /// With no `reader` the stream is only written.
  Stream(Loop& loop, Descriptor fd, Reader reader = {});
  Stream(const Stream&) = delete;
  ~Stream();

  /// Queues bytes. If the other end is gone they are dropped; reading is what notices that.
  void write(std::string_view bytes);
  /// How many of those are still queued.
  size_t backlog() const;
  void set_paused(bool paused);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace tpu
