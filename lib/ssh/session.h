#pragma once

#include <optional>

#include "base/channel.h"
#include "base/text.h"
#include "process/stream.h"

namespace tpu {

/// One command on a worker, over a master that is already open.
class Session {
 public:
  enum class End {
    closed,   ///< The command ended, or the connection did.
    refused,  ///< sshd allows only so many sessions a connection.
  };

  /// Either call may destroy the session.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void on_session_output(Channel channel, std::string_view bytes) = 0;
    virtual void on_session_end(End end) = 0;
  };

  /// Null if no master holds `socket`.
  static std::unique_ptr<Session> open(Loop& loop, const fs::path& socket, std::string_view command,
                                       const Strings& variables, Listener& listener);

  void send(std::string_view bytes) { input_->write(bytes); }
  size_t backlog() const { return input_->backlog(); }
  void set_paused(bool paused);
  /// Asks the master for a sign of life, and gives the number of such questions still unanswered.
  int probe();

 private:
  explicit Session(Listener& listener) : listener_(listener) {}
  void on_control(std::string_view bytes);
  void end_if_over();

  Listener& listener_;
  std::optional<Stream> control_;
  std::optional<Stream> input_;
  std::array<std::optional<Stream>, 2> outputs_;
  std::array<Descriptor, 3> far_ends_;  ///< Until the master has them.
  std::string replies_;
  int open_outputs_ = 2;
  int unanswered_ = 0;
  bool answered_ = false;  ///< Whether it is known that the session was not refused.
};

}  // namespace tpu
