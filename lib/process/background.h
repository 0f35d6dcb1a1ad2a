#pragma once

#include "process/descriptor.h"

namespace tpu {

/// Lets a command return to its shell while its work goes on. The work is in a child from the start, since
/// a process cannot fork once it has threads; the parent only waits, and passes Ctrl-C and SIGTERM on as
/// SIGINT.
class Background {
 public:
  /// Returns only in the child. Call it before there is a Loop or a thread.
  static Background fork_now();

  /// Makes the parent exit with `status`. From now on our output goes nowhere.
  void release(int status);
  bool is_released() const { return !parent_; }

 private:
  Descriptor parent_;
};

}  // namespace tpu
