#pragma once

#include <array>
#include <map>
#include <optional>

#include "base/files.h"
#include "base/text.h"
#include "process/loop.h"

namespace tpu {

struct Command {
  Strings argv;                             ///< The program is looked up on PATH; no shell is involved.
  std::map<std::string, std::string> env;   ///< Added to ours.
  std::array<int, 3> stdio = {-1, -1, -1};  ///< -1 is /dev/null.
  /// Shares our terminal and its Ctrl-C. Otherwise it gets a session of its own, so that it can
  /// neither prompt nor be killed from the keyboard.
  bool foreground = false;
  /// On Linux, even if we are killed: a create or a delete must not arrive after our successor has looked.
  bool ends_with_us = false;
};

std::optional<fs::path> find_program(const std::string& name);

/// Records argv[0], by which own_program finds this binary without /proc.
void remember_own_name(const std::string& name);
/// A path that starts this same binary, on Linux even after it was moved, replaced or deleted.
fs::path own_program();

/// A running process. Destroying it early ends the process; that may be done from `on_exit`.
class Child {
 public:
  Child(Loop& loop, const Command& command, std::function<void(int status)> on_exit);
  Child(const Child&) = delete;
  ~Child();

 private:
  int target_ = 0;  ///< For kill(): the process or its group, and 0 once it has ended.
  Loop::Pending exit_;
};

/// Runs a command on our terminal, and gives its status.
int run_in_foreground(Loop& loop, Command command);

}  // namespace tpu
