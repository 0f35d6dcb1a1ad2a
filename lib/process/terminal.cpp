#include "process/terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace tpu {

std::string terminal_size() {
  winsize size{};
  ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
  return size.ws_col > 0 ? fmt::format("{} {}", size.ws_row, size.ws_col) : "24 80";
}

RawKeys::RawKeys(int fd) : fd_(fd) {
  termios mode{};
  if (tcgetattr(fd, &mode) != 0) return;
  saved_ = mode;
  cfmakeraw(&mode);
  mode.c_oflag = saved_->c_oflag;  // The other workers' lines still end in a bare newline.
  tcsetattr(fd, TCSANOW, &mode);
}

RawKeys::~RawKeys() {
  if (saved_) tcsetattr(fd_, TCSANOW, &*saved_);
}

}  // namespace tpu
