#include "process/stream.h"

#include "process/loop_state.h"

#include <boost/asio/posix/stream_descriptor.hpp>

namespace tpu {

struct Stream::State : std::enable_shared_from_this<State> {
  using Socket = boost::asio::posix::stream_descriptor;

  State(Loop& loop, Descriptor fd, Reader on_data)
      : socket(loop.state().io, fd.release()), reader(std::move(on_data)) {
    socket.non_blocking(true);
  }

  void await_data() {
    if (!reader || reading || paused || ended) return;
    reading = true;
    socket.async_wait(Socket::wait_read, [self = shared_from_this()](const boost::system::error_code&) {
      self->reading = false;
      if (self->socket.is_open() && !self->paused) self->read();
    });
  }

  void read() {
    // One buffer serves all streams, as a reader is done with it before the next read.
    static std::array<char, size_t{256} * 1024> buffer;
    boost::system::error_code error;
    const size_t size = socket.read_some(boost::asio::buffer(buffer), error);
    if (error == boost::asio::error::would_block) return await_data();
    ended = size == 0;
    await_data();
    reader({buffer.data(), size});
  }

  void flush() {
    boost::system::error_code error;
    while (!unsent.empty() && !error) unsent.erase(0, socket.write_some(boost::asio::buffer(unsent), error));
    if (error != boost::asio::error::would_block) return unsent.clear();
    socket.async_wait(Socket::wait_write, [self = shared_from_this()](const boost::system::error_code&) {
      if (self->socket.is_open()) self->flush();
    });
  }

  Socket socket;
  Reader reader;
  std::string unsent;
  bool reading = false;
  bool paused = false;
  bool ended = false;
};

Stream::Stream(Loop& loop, Descriptor fd, Reader reader)
    : state_(std::make_shared<State>(loop, std::move(fd), std::move(reader))) {
  state_->await_data();
}

Stream::~Stream() {
  boost::system::error_code ignored;
  state_->socket.close(ignored);
}

void Stream::write(std::string_view bytes) {
  const bool idle = state_->unsent.empty();
  state_->unsent += bytes;
  if (idle) state_->flush();
}

size_t Stream::backlog() const {
  return state_->unsent.size();
}

void Stream::set_paused(bool paused) {
  state_->paused = paused;
  state_->await_data();
}

}  // namespace tpu
