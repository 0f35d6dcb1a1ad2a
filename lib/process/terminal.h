#pragma once

#include <termios.h>

#include <optional>
#include <string>

namespace tpu {

/// "ROWS COLUMNS" of our terminal, or the usual size if there is none.
std::string terminal_size();

/// While it lives, keys reach us one by one and unechoed, Ctrl-C too. Nothing changes if `fd` is no terminal.
class RawKeys {
 public:
  explicit RawKeys(int fd);
  RawKeys(const RawKeys&) = delete;
  ~RawKeys();

 private:
  int fd_;
  std::optional<termios> saved_;
};

}  // namespace tpu
