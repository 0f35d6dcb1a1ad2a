#pragma once

#include "base/channel.h"
#include "process/child.h"
#include "process/stream.h"

namespace tpu {

struct Captured {
  int status = 0;
  std::string out;
  std::string err;
};

/// A child whose output is read. It may be destroyed from `on_done`.
class Capture {
 public:
  /// Sees output as it comes, and says whether it should also be kept.
  using Watcher = std::function<bool(Channel, std::string_view)>;

  Capture(Loop& loop, Command command, std::function<void(Captured)> on_done, Watcher watcher = {});

 private:
  void finish_part();

  std::function<void(Captured)> on_done_;
  Watcher watcher_;
  Captured captured_;
  int open_parts_ = 3;  ///< The process and its two streams.
  std::array<std::optional<Stream>, 2> streams_;
  std::optional<Child> child_;
};

/// Runs a command to its end.
Captured capture(Loop& loop, const Command& command, Capture::Watcher watcher = {});

}  // namespace tpu
