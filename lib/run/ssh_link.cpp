#include "run/ssh_link.h"

#include <fmt/format.h>

#include "ssh/greeting.h"

namespace tpu {
namespace {

constexpr int kMostLanes = 16;
constexpr int kMostUnanswered = 15;

/// rsync's last lines only give a number; the first says why.
std::string first_complaint(const Captured& rsync) {
  const Strings lines = words(rsync.err, "\r\n");
  const auto own = std::ranges::find_if(lines, [](const std::string& line) {
    return line.starts_with("rsync") && !contains(line, "Broken pipe") && !contains(line, "write error");
  });
  if (own == lines.end() && rsync.status == 11)
    return "rsync could not write a file, which usually means \"No space left on device\"";
  return own != lines.end() ? *own : fmt::format("rsync exited with {}", rsync.status);
}

bool was_cut(const Captured& rsync) {
  // Socket error, broken protocol stream, failed remote shell; unless the worker's side explained itself.
  const bool broke = rsync.status == 10 || rsync.status == 12 || rsync.status == 255;
  return broke && !contains(rsync.err, " failed");
}

}  // namespace

void SshLink::connect(Duration limit, Link::Listener& listener) {
  listener_ = &listener;
  limit_ = limit;
  lane_ = first_lane_;
  if (const auto obstacle = masters_.obstacle(route_)) return drop(*obstacle);
  open_lane();
}

bool SshLink::open_session() {
  session_ = Session::open(loop_, masters_.socket(route_, lane_), kBootstrap, *this);
  if (!session_) return false;
  listener_->on_connected();
  return true;
}

void SshLink::open_lane() {
  if (open_session()) return;
  pending_ = masters_.open(route_, lane_, limit_, [this](const std::optional<Trouble>& trouble) {
    pending_.reset();
    if (trouble || !open_session()) drop(trouble.value_or(Trouble{"the connection closed"}));
  });
}

void SshLink::on_session_output(Channel channel, std::string_view bytes) {
  masters_.confirm(route_, lane_);
  listener_->on_output(channel, bytes);
}

void SshLink::on_session_end(Session::End end) {
  if (end == Session::End::closed) return drop({"the connection closed"});
  if (++lane_ >= kMostLanes) return drop({"its sshd refuses more sessions", "check its MaxSessions"});
  open_lane();
}

// After a refusal there is no session until the next lane is open, while the worker awaits its hello.
void SshLink::send(std::string_view bytes) {
  if (session_) session_->send(bytes);
}

void SshLink::check_health() {
  if (!session_ || session_->probe() < kMostUnanswered) return;
  std::error_code ignored;
  fs::remove(masters_.socket(route_, lane_), ignored);  // Makes way for a new master.
  drop({"the connection froze"});
}

void SshLink::transfer(const std::string& findings) {
  close();
  progress_ = {};
  transfers_.assign(task_.transfers.begin(), task_.transfers.end());
  std::erase_if(transfers_, [&](const Transfer& t) { return !t.only_for.empty() && t.only_for != findings; });
  pending_ = rsyncs_.join([this] { start_rsync(); });
}

void SshLink::start_rsync() {
  Transfer transfer = transfers_.at(0);
  transfers_.pop_front();
  if (transfer.direction == Transfer::Direction::fetch) {
    transfer.local = (fs::path(transfer.local) / route_.id.file_name() / "").string();
  }
  rsync_ = std::make_unique<Capture>(
      loop_, rsync_command(transfer, masters_.socket(route_, lane_)),
      [this](const Captured& rsync) { on_rsync_done(rsync); },
      [this](Channel channel, std::string_view bytes) {
        if (channel == kErr) return true;
        progress_.feed(bytes);
        listener_->on_transfer_progress(progress_.moved());
        return false;
      });
}

void SshLink::on_rsync_done(const Captured& rsync) {
  if (rsync.status == 0 && !transfers_.empty()) return start_rsync();
  if (was_cut(rsync)) {
    first_lane_ = (lane_ + 1) % kMostLanes;  // It may have found this master's sessions all taken.
    return drop({first_complaint(rsync)});
  }
  close();
  listener_->on_transferred(rsync.status == 0 ? "" : first_complaint(rsync));
}

void SshLink::drop(const Trouble& trouble) {
  close();
  listener_->on_dropped(trouble);
}

void SshLink::close() {
  session_.reset();
  rsync_.reset();
  pending_.reset();
}

}  // namespace tpu
