#include "process/writer.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "process/descriptor.h"

namespace tpu {
namespace {

constexpr size_t kMostUnwritten = size_t{8} * 1024 * 1024;
constexpr size_t kBatch = size_t{64} * 1024;

int descriptor_of(Channel channel) {
  return channel == kOut ? STDOUT_FILENO : STDERR_FILENO;
}

}  // namespace

Writer::Writer() : thread_([this] { drain(); }) {}

Writer::~Writer() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Writer::write(Channel channel, std::string_view bytes) {
  if (bytes.empty()) return;
  {
    const std::lock_guard lock(mutex_);
    if (queue_.empty() || queue_.back().first != channel || queue_.back().second.size() > kBatch) {
      queue_.emplace_back(channel, "");
    }
    queue_.back().second += bytes;
    unwritten_ += bytes.size();
  }
  changed_.notify_one();
}

void Writer::drain() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || !queue_.empty(); });
    if (queue_.empty()) return;
    const auto [channel, bytes] = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    const int error = write_all(descriptor_of(channel), bytes);
    lock.lock();
    unwritten_ -= bytes.size();
    if (unwritten_ == 0) written_.notify_one();
    // `2>&1 | head` may close stderr first.
    if (failure_ == 0 && (channel == kOut || error == EPIPE)) failure_ = error;
  }
}

bool Writer::congested() const {
  const std::lock_guard lock(mutex_);
  return unwritten_ > kMostUnwritten;
}

bool Writer::wait_until_idle(Duration patience) {
  std::unique_lock lock(mutex_);
  return written_.wait_for(lock, patience, [&] { return unwritten_ == 0; });
}

int Writer::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

bool Writer::is_terminal(Channel channel) const {
  return isatty(descriptor_of(channel)) != 0;
}

size_t Writer::columns() const {
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  return size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace tpu
