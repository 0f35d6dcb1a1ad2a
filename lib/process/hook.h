#pragma once

#include <list>

#include "base/narrator.h"
#include "process/capture.h"
#include "process/pacer.h"

namespace tpu {

/// A command of the user's that is run again and again, in order. However it fails or hangs, that costs a
/// warning.
class Hook {
 public:
  Hook(Loop& loop, Narrator& narrator, std::string command);

  /// Returns at once.
  void call(const std::string& input);
  /// Gives those that are still running a little time.
  void finish();

 private:
  struct Call {
    Loop::Pending turn;
    Loop::Pending deadline;
    Descriptor input;
    std::optional<Capture> running;
  };
  void start(std::list<Call>::iterator call, const std::string& input);
  void end(std::list<Call>::iterator call, const std::string& complaint);

  Loop& loop_;
  Narrator& narrator_;
  std::string command_;
  Pacer order_;
  std::list<Call> calls_;
};

}  // namespace tpu
