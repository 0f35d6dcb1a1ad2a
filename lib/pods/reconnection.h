#pragma once

#include "config/specs.h"
#include "ssh/masters.h"

namespace tpu {

/// A try to reach a remembered pod without asking its provider. Only the host keys that we know are
/// accepted, and nothing is sent, so a stranger at an old address gets no further than the handshake.
class Reconnection {
 public:
  /// Starts a login to each chosen worker whose connection has ended. They go on while this lives.
  Reconnection(Loop& loop, Pod pod, const TargetSpec& target, const ConnectionSpec& connection);

  /// Whether all are connected. It gives up as soon as one fails or they are slow.
  bool succeeds();

 private:
  Loop& loop_;
  Pod pod_;
  Masters masters_;
  Duration patience_;
  std::vector<Loop::Pending> logins_;
  Loop::Pending impatience_;
  size_t open_ = 0;
  bool has_failed_ = false;
};

}  // namespace tpu
