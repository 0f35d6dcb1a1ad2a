#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/duration.h"
#include "base/sink.h"

namespace tpu {

/// Our stdout and stderr, written in order by a thread, so that a slow reader holds up neither
/// Ctrl-C nor the connections.
class Writer : public Sink {
 public:
  Writer();
  /// Waits until everything is written.
  ~Writer() override;

  void write(Channel channel, std::string_view bytes) override;
  bool congested() const override;
  int failure() const override;
  bool is_terminal(Channel channel) const override;
  size_t columns() const override;

  /// Whether everything was written within `patience`.
  bool wait_until_idle(Duration patience);

 private:
  void drain();

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable written_;
  std::deque<std::pair<Channel, std::string>> queue_;
  size_t unwritten_ = 0;
  int failure_ = 0;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace tpu
