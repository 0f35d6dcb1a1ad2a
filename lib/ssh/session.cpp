#include "ssh/session.h"

#include "ssh/mux.h"

namespace tpu {

std::unique_ptr<Session> Session::open(Loop& loop, const fs::path& socket, std::string_view command,
                                       const Strings& variables, Listener& listener) {
  auto input = socket_pair();
  std::array outputs = {socket_pair(), socket_pair()};
  Descriptor control = request_session(
      socket, command, {input.second.get(), outputs[kOut].second.get(), outputs[kErr].second.get()},
      variables);
  if (!control) return nullptr;

  std::unique_ptr<Session> session(new Session(listener));
  Session* self = session.get();
  self->far_ends_ = {std::move(input.second), std::move(outputs[kOut].second),
                     std::move(outputs[kErr].second)};
  self->control_.emplace(loop, std::move(control),
                         [self](std::string_view bytes) { self->on_control(bytes); });
  self->input_.emplace(loop, std::move(input.first));
  for (const Channel channel : kChannels) {
    self->outputs_[channel].emplace(loop, std::move(outputs[channel].first),
                                    [self, channel](std::string_view bytes) {
                                      if (!bytes.empty())
                                        return self->listener_.on_session_output(channel, bytes);
                                      --self->open_outputs_;
                                      self->end_if_over();
                                    });
  }
  return session;
}

void Session::on_control(std::string_view bytes) {
  unanswered_ = 0;
  answered_ = answered_ || bytes.empty();
  replies_ += bytes;
  while (const auto reply = take_reply(replies_)) {
    if (reply == MuxReply::refused) return listener_.on_session_end(End::refused);
    answered_ = answered_ || reply == MuxReply::session_opened;
  }
  if (answered_) far_ends_ = {};
  end_if_over();
}

void Session::end_if_over() {
  // A refusal closes the outputs before it is reported.
  if (open_outputs_ == 0 && answered_) listener_.on_session_end(End::closed);
}

void Session::set_paused(bool paused) {
  for (auto& output : outputs_) output->set_paused(paused);
}

int Session::probe() {
  control_->write(alive_check());
  return unanswered_++;
}

}  // namespace tpu
