#include "process/capture.h"

#include <unistd.h>

namespace tpu {

Capture::Capture(Loop& loop, Command command, std::function<void(Captured)> on_done, Watcher watcher)
    : on_done_(std::move(on_done)), watcher_(std::move(watcher)) {
  std::array<Descriptor, 2> far_ends;
  for (const Channel channel : kChannels) {
    // A pipe, since a wrapper script cannot open /dev/stderr when that is a socket.
    std::array<int, 2> ends = {-1, -1};
    const int made = pipe(ends.data());
    Descriptor near_end(made == 0 ? ends[0] : -1, "a pipe");
    far_ends[channel] = Descriptor(ends[1], "a pipe");
    command.stdio[1 + channel] = far_ends[channel].get();
    streams_[channel].emplace(loop, std::move(near_end), [this, channel](std::string_view bytes) {
      if (bytes.empty()) return finish_part();
      if (!watcher_ || watcher_(channel, bytes)) (channel == kOut ? captured_.out : captured_.err) += bytes;
    });
  }
  child_.emplace(loop, command, [this](int status) {
    captured_.status = status;
    finish_part();
  });
}

void Capture::finish_part() {
  if (--open_parts_ > 0) return;
  const auto on_done = std::move(on_done_);
  on_done(std::move(captured_));
}

Captured capture(Loop& loop, const Command& command, Capture::Watcher watcher) {
  std::optional<Captured> result;
  const Capture running(
      loop, command, [&](Captured captured) { result = std::move(captured); }, std::move(watcher));
  loop.run_until([&] { return result.has_value(); });
  return *result;
}

}  // namespace tpu
