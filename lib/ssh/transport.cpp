#include "ssh/transport.h"

#include <deque>

#include "protocol/greeting.h"
#include "ssh/masters.h"
#include "ssh/mux.h"
#include "ssh/rsync_tunnel.h"
#include "ssh/runtime_folder.h"
#include "ssh/session.h"
#include "transfer/rsync.h"

namespace tpu {
namespace {

constexpr int kMostMasters = 16;
constexpr int kMostUnanswered = 15;
constexpr size_t kRsyncsAtOnce = 16;

class SshLink : public Link, private Session::Listener {
 public:
  SshLink(Loop& loop, Masters& masters, Pacer& rsyncs, const Route& route)
      : loop_(loop), masters_(masters), rsyncs_(rsyncs), route_(route) {}

  void connect(Duration limit, Link::Listener& listener, EarlyRequest early) override {
    early_ = std::move(early);
    listener_ = &listener;
    limit_ = limit;
    master_ = 0;
    if (!route_.problem.empty()) return drop({route_.problem, "", Trouble::Kind::lasting});
    open_master();
  }

  bool has_memory() const override { return masters_.persists(); }

  std::optional<Acquaintance> recall() const override {
    const Strings lines = has_memory() ? split(read_note(memory()), '\n') : Strings();
    return lines.size() == 2 ? std::optional(Acquaintance{lines[0], lines[1]}) : std::nullopt;
  }

  void remember(const Acquaintance& acquaintance) override {
    keep_note(memory(), acquaintance.boot + "\n" + acquaintance.driver);
  }

  // After a refusal there is no session until the next master is open, while the worker awaits its hello.
  void send(std::string_view bytes) override {
    if (session_) session_->send(bytes);
  }

  size_t backlog() const override { return session_ ? session_->backlog() : 0; }

  void check_health() override {
    if (!session_ || session_->probe() < kMostUnanswered) return;
    std::error_code ignored;
    fs::remove(masters_.socket(route_, master_), ignored);  // Makes way for a new master.
    drop({"the connection froze"});
  }

  void set_paused(bool paused) override { session_->set_paused(paused); }

  void retire_connection() override {
    close();
    retire_master(masters_.socket(route_, master_));
  }

  void transfer(std::vector<Transfer> transfers) override {
    progress_ = {};
    transfers_.assign(transfers.begin(), transfers.end());
    rsync_turn_ = rsyncs_.join([this] {
      if (is_listening(masters_.socket(route_, rsync_master_))) return start_rsync();
      pending_ = masters_.open(route_, rsync_master_, limit_, [this](const std::optional<Trouble>& trouble) {
        if (trouble) return drop(*trouble);
        start_rsync();
      });
    });
  }

  void close() override {
    session_.reset();
    rsync_.reset();
    rsync_turn_.reset();
    pending_.reset();
  }

 private:
  std::string memory() const { return route_.socket + ".seen"; }

  bool open_session() {
    Strings variables;
    if (!early_.program.empty()) variables = {std::string(kEarlyRequestVariable) + "=" + early_.program};
    session_ = Session::open(loop_, masters_.socket(route_, master_), kBootstrap, variables, *this);
    if (!session_) return false;
    if (early_.has_go) masters_.commit();
    listener_->on_connected();
    return true;
  }

  void open_master() {
    if (open_session()) return;
    pending_ = masters_.open(route_, master_, limit_, [this](const std::optional<Trouble>& trouble) {
      pending_.reset();
      if (trouble || !open_session()) drop(trouble.value_or(Trouble{"the connection closed"}));
    });
  }

  void on_session_output(Channel channel, std::string_view bytes) override {
    masters_.confirm(route_, master_);
    listener_->on_output(channel, bytes);
  }

  void on_session_end(Session::End end) override {
    if (end == Session::End::closed) return drop({"the connection closed"});
    if (++master_ >= kMostMasters) return drop({"its sshd refuses more sessions", "check its MaxSessions"});
    open_master();
  }

  void start_rsync() {
    const Transfer transfer = std::move(transfers_.at(0));
    transfers_.pop_front();
    rsync_ = std::make_unique<Capture>(
        loop_, rsync_command(transfer, tunnel_to(masters_.socket(route_, rsync_master_), transfer.remote)),
        [this](const Captured& rsync) { on_rsync_done(rsync); },
        [this](Channel channel, std::string_view bytes) {
          if (channel == kErr) return true;
          progress_.feed(bytes);
          listener_->on_transfer_progress(progress_.totals());
          return false;
        });
  }

  void on_rsync_done(const Captured& rsync) {
    const std::string failure = rsync_failure(rsync);
    if (failure.empty() && !transfers_.empty()) return start_rsync();
    if (rsync_was_cut(rsync)) {
      rsync_master_ = (rsync_master_ + 1) % kMostMasters;  // It may have found this one's sessions all taken.
      return drop({failure});
    }
    rsync_.reset();
    rsync_turn_.reset();
    listener_->on_transferred(failure);
  }

  void drop(const Trouble& trouble) {
    close();
    listener_->on_dropped(trouble);
  }

  Loop& loop_;
  Masters& masters_;
  Pacer& rsyncs_;
  const Route& route_;
  Link::Listener* listener_ = nullptr;
  Duration limit_{};
  EarlyRequest early_;
  int master_ = 0;  ///< Which of the route's masters is in use.
  int rsync_master_ = 0;
  Loop::Pending rsync_turn_;
  Loop::Pending pending_;
  std::unique_ptr<Session> session_;
  std::unique_ptr<Capture> rsync_;
  std::deque<Transfer> transfers_;  ///< Those still to do.
  TransferProgress progress_;
};

class SshTransport : public Transport {
 public:
  SshTransport(Loop& loop, const Pod& pod, Duration persist)
      : loop_(loop),
        pod_(pod),
        masters_(loop, pod, persist),
        rsyncs_(loop, kRsyncsAtOnce, std::chrono::hours(24)) {}

  std::unique_ptr<Link> link_to(const WorkerId& worker) override {
    return std::make_unique<SshLink>(loop_, masters_, rsyncs_, route_to(worker));
  }

  /// It has nothing that would let ssh connect afresh if the master has gone.
  Strings login_command(const WorkerId& worker, const Strings& flags) const override {
    const Route& route = route_to(worker);
    Strings argv = {"ssh", "-F", "/dev/null", "-S", masters_.socket_in_use(route).string()};
    append(argv, {"-o", "ControlMaster=no", "-o", "ProxyCommand=false"});
    append(argv, flags);
    append(argv, {"--", route.destination});
    return argv;
  }

 private:
  const Route& route_to(const WorkerId& worker) const {
    return pod_.routes.at(static_cast<size_t>(worker.rank));
  }

  Loop& loop_;
  const Pod& pod_;
  Masters masters_;
  Pacer rsyncs_;
};

}  // namespace

std::unique_ptr<Transport> ssh_transport(Loop& loop, const Pod& pod, Duration persist) {
  return std::make_unique<SshTransport>(loop, pod, persist);
}

}  // namespace tpu
