#pragma once

#include <deque>

#include "process/loop.h"

namespace tpu {

/// Lets a few jobs go at a time, in the order they asked.
class Pacer {
 public:
  /// A job that is still going after `patience` stops holding up the others.
  Pacer(Loop& loop, size_t width, Duration patience) : loop_(loop), free_(width), patience_(patience) {}

  /// Calls `start` from the loop when it is this job's turn. Drop the result when the job is over.
  [[nodiscard]] Loop::Pending join(std::function<void()> start);

 private:
  struct Turn;
  void admit();

  Loop& loop_;
  size_t free_;
  Duration patience_;
  std::deque<std::weak_ptr<Turn>> waiting_;
};

}  // namespace tpu
