#pragma once

#include <map>

#include "process/loop.h"
#include "process/terminal.h"
#include "run/task.h"
#include "run/transport.h"

namespace tpu {

/// Sends what we read to the scripts' stdin, each over a session of its own, so that a script that does
/// not read holds up no order. The slowest reader sets the pace, which bounds our memory.
class InputFeed {
 public:
  /// `on_cut` gets the index of a worker whose input did not arrive whole.
  InputFeed(Loop& loop, Transport& transport, const Task& task, const Workers& workers,
            std::function<void(size_t)> on_cut);
  ~InputFeed();

  /// A worker's script has begun. Both may be said more than once.
  void open(size_t index);
  /// It has ended, or will never begin.
  void close(size_t index);

 private:
  class Outlet;
  void pump();

  Loop& loop_;
  const Task& task_;
  std::function<void(size_t)> on_cut_;
  std::map<size_t, std::unique_ptr<Outlet>> outlets_;  ///< Those that still want input.
  std::optional<RawKeys> keys_;
  bool has_ended_ = false;
  Loop::Pending next_pump_;
};

}  // namespace tpu
