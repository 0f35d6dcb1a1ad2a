#include "run/input_feed.h"

#include <utility>

#include "process/descriptor.h"
#include "protocol/frames.h"
#include "protocol/greeting.h"
#include "protocol/requests.h"

namespace tpu {

class InputFeed::Outlet : private Link::Listener {
 public:
  enum class State { closed, greeting, opening, open, fed, cut };

  Outlet(std::unique_ptr<Link> to, const WorkerId& id, const Task& task)
      : link(std::move(to)), id_(id), task_(task), frames_(task.token) {}

  void connect() {
    if (state != State::closed) return;
    state = State::greeting;
    link->connect(std::max<Duration>(task_.connect_timeout, std::chrono::seconds(3)), *this, {});
  }

  void beat() {
    if (state == State::closed || Clock::now() - last_beat_ < std::chrono::seconds(1)) return;
    last_beat_ = Clock::now();
    if (state == State::greeting) link->send(kNudge);
    link->check_health();
  }

  State state = State::closed;
  std::unique_ptr<Link> link;

 private:
  void on_output(Channel channel, std::string_view bytes) override {
    if (channel == kErr) return;
    if (state != State::greeting) {
      return frames_.feed(bytes, [&](const FrameScanner::Piece& piece) {
        if (piece.is_frame && piece.text == "listening") state = State::open;
        if (piece.is_frame && piece.text == "fed") state = State::fed;
      });
    }
    if (!find_greeting(noise_ += bytes)) return;
    state = State::opening;
    link->send(seal({.token = task_.token, .worker = id_, .grace = task_.grace}, task_.input->request));
  }

  // What was in flight is lost, so there is no second try.
  void on_dropped(const Trouble& /*trouble*/) override {
    if (state != State::fed) state = State::cut;
  }
  void on_connected() override {}
  void on_transfer_progress(const TransferTotals& /*totals*/) override {}
  void on_transferred(const std::string& /*failure*/) override {}

  WorkerId id_;
  const Task& task_;
  FrameScanner frames_;
  std::string noise_;
  Time last_beat_ = Clock::now();
};

InputFeed::InputFeed(Loop& loop, Transport& transport, const Task& task, const Workers& workers,
                     std::function<void(size_t)> on_cut)
    : loop_(loop), task_(task), on_cut_(std::move(on_cut)) {
  for (size_t i = 0; i < workers.size(); ++i) {
    if (task.input->terminal_rank.value_or(workers[i].rank) == workers[i].rank)
      outlets_[i] = std::make_unique<Outlet>(transport.link_to(workers[i]), workers[i], task);
  }
  pump();
}

InputFeed::~InputFeed() = default;

void InputFeed::open(size_t index) {
  if (const auto outlet = outlets_.find(index); outlet != outlets_.end()) outlet->second->connect();
}

void InputFeed::close(size_t index) {
  outlets_.erase(index);
}

void InputFeed::pump() {
  using State = Outlet::State;
  std::erase_if(outlets_, [&](const auto& entry) {
    entry.second->beat();
    if (entry.second->state == State::cut) on_cut_(entry.first);
    return entry.second->state >= State::fed;
  });
  if (outlets_.empty()) return keys_.reset();

  constexpr size_t kKiB = 1024;
  const size_t piece = std::clamp(8 * kKiB * kKiB / outlets_.size(), 16 * kKiB, kKiB * kKiB);
  const bool has_room = std::ranges::all_of(outlets_, [&](const auto& entry) {
    return entry.second->state == State::open && entry.second->link->backlog() < piece;
  });
  std::optional<std::string> bytes = "";
  if (has_room && !has_ended_) {
    if (task_.input->terminal_rank && !keys_) keys_.emplace(task_.input->fd);
    bytes = read_available(task_.input->fd, piece);
    has_ended_ = !bytes;
    if (has_ended_ || !bytes->empty()) {
      const std::string message = with_length(bytes.value_or(""));
      for (const auto& entry : outlets_) entry.second->link->send(message);
    }
  }
  // A file cannot be waited for like a socket, so stdin is polled.
  next_pump_ = loop_.after(Duration(bytes && !bytes->empty() ? 0 : 4), [this] { pump(); });
}

}  // namespace tpu
