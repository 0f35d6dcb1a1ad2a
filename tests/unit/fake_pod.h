#pragma once

#include <fmt/format.h>

#include "job/site.h"

namespace tpu {

/// A provider, its machines and an observer, with no process behind any of them.
class FakePod : public Provider, public Observer {
 public:
  /// Answers as the bash of protocol/worker/ would.
  struct Machine {
    bool reachable = true;
    std::string namesake;  ///< A live run that has the launch's name.
    std::string upload_failure;
    /// The words of the script's end frame. With none it runs until it is stopped.
    std::string ending = "exit 0 5 -";
    std::function<void()> on_start;
    std::string record;  ///< Of the latest detached run, as list.sh prints it.
  };

  explicit FakePod(int size) : machines(static_cast<size_t>(size)) {}

  std::vector<Machine> machines;
  std::vector<Health> healths;  ///< What the cloud will answer; the last is repeated.
  bool routes_are_stale = false;
  Lifecycle* cloud = nullptr;

  Strings orders;  ///< "RANK WORD", in the order of arrival.
  std::string shown;
  int finds = 0;
  int health_checks = 0;

  Loop loop;
  TargetSpec target{.node = "all", .worker = "all"};
  Site site{loop,
            *this,
            [this](const Pod&) { return std::make_unique<FakeTransport>(*this); },
            *this,
            target,
            /*connect_timeout=*/Duration(1),
            /*history=*/nullptr,
            /*settle=*/Duration(50)};

  int count(const std::string& word) const {
    return static_cast<int>(
        std::ranges::count_if(orders, [&](const std::string& order) { return order.ends_with(" " + word); }));
  }

 private:
  class FakeLink : public Link {
   public:
    FakeLink(FakePod& pod, int rank)
        : pod_(pod), rank_(rank), machine_(pod.machines.at(static_cast<size_t>(rank))) {}

    void connect(Duration /*limit*/, Listener& listener, EarlyRequest /*early*/) override {
      listener_ = &listener;
      soon([this] {
        if (pod_.routes_are_stale) return listener_->on_dropped({"stale", "", Trouble::Kind::stale_route});
        if (!machine_.reachable) return listener_->on_dropped({"refused"});
        listener_->on_connected();
        listener_->on_output(kOut, fmt::format("::hi:: boot-{}\n", rank_));
      });
    }

    void send(std::string_view bytes) override {
      const Strings parts = words(cut(bytes, '\n').first);
      if (parts.empty()) return;
      if (parse_number(parts[0])) return take_request(bytes);
      const std::string order = parts[0] == "learn" ? "prepare" : parts[0];  // They come as a pair.
      pod_.orders.push_back(fmt::format("{} {}", rank_, order));
      if (order == "prepare") reply("prepared 0");
      if (order == "replace") reply("replaced");
      if (order == "withdraw" || order == "leave") say("begin 0", "end stopped 0 0 -n");
      if (order == "stop") say("", "end stopped 143 5 -");
      if (order == "go") detaches_ ? say("begin 0", "end detached 0 0 -n") : run_script();
    }

    void transfer(std::vector<Transfer> /*transfers*/) override {
      soon([this] { listener_->on_transferred(machine_.upload_failure); });
    }
    void close() override { due_.clear(); }
    void retire_connection() override { close(); }
    size_t backlog() const override { return 0; }
    void check_health() override {}
    void set_paused(bool /*paused*/) override {}

   private:
    void take_request(std::string_view request) {
      const auto field = [&](const std::string& name) {
        return cut(request.substr(request.find("\n" + name + "=") + name.size() + 2), '\n').first;
      };
      token_ = field("token");
      if (request.ends_with("\nfollow\n")) return run_script();
      if (request.ends_with("\nanswer errand\n")) {
        say("begin 0", "");
        if (contains(request, "list_runs")) soon([this] { listener_->on_output(kOut, machine_.record); });
        return say("", "end exit 0 0 -");
      }
      detaches_ = field("detach") == "1";
      if (detaches_) {
        const size_t header = request.find("format 1\n");
        machine_.record = fmt::format("record {}.{}\nheld 1\n{}\nsupervisor 1\n", field("run"), rank_,
                                      request.substr(header, request.find("\nwindow ", header) - header));
      }
      if (machine_.namesake.empty() || contains(request, "\nreplace=1\n"))
        return reply("ready", machine_.namesake);
      say("begin 0", "end taken 0 0 -n a run named train is live");
    }

    void run_script() {
      say("begin 0", "");
      soon([this] { listener_->on_output(kOut, std::to_string(rank_)); });
      if (machine_.on_start) machine_.on_start();
      if (!machine_.ending.empty()) say("", "end " + machine_.ending);
      if (!machine_.ending.empty() || !machine_.reachable)
        soon([this] { listener_->on_dropped({"closed"}); });
    }

    std::string frame(const std::string& words) const {
      return words.empty() ? "" : "\x1e" + token_ + words + "\x1f";
    }
    void reply(const std::string& words, const std::string& data = "") {
      soon([this, bytes = frame("data") + data + frame(words)] { listener_->on_output(kOut, bytes); });
    }
    void say(const std::string& first, const std::string& second) {
      for (const Channel channel : kChannels)
        soon([this, channel, bytes = frame(first) + frame(second)] { listener_->on_output(channel, bytes); });
    }
    void soon(std::function<void()> event) {
      due_.push_back(pod_.loop.after(Duration::zero(), std::move(event)));
    }

    FakePod& pod_;
    int rank_;
    Machine& machine_;
    Listener* listener_ = nullptr;
    std::string token_;
    bool detaches_ = false;
    std::vector<Loop::Pending> due_;
  };

  struct FakeTransport : Transport {
    explicit FakeTransport(FakePod& owner) : pod(owner) {}
    std::unique_ptr<Link> link_to(const WorkerId& worker) override {
      return std::make_unique<FakeLink>(pod, worker.rank);
    }
    Strings login_command(const WorkerId& /*worker*/, const Strings& /*flags*/) const override { return {}; }
    FakePod& pod;
  };

  std::string title() const override { return "fake"; }
  Strings connection_names() const override { return {}; }
  std::vector<Strings> plain_commands(const std::string& /*script*/) const override { return {}; }
  Lifecycle* lifecycle() override { return cloud; }
  void forget() override { routes_are_stale = false; }
  void find_peers(Pod& pod) override { pod.peers.assign(machines.size(), "peer"); }

  std::variant<Pod, RanWithoutUs> find(const std::optional<std::string>& /*plain_script*/) override {
    ++finds;
    Pod pod{.slices = {{"fake"}}};
    for (int rank = 0; rank < std::ssize(machines); ++rank) pod.routes.push_back({{0, rank, rank}});
    return pod;
  }

  Loop::Pending check_health(const Pod& /*pod*/, const std::function<void(const Health&)>& done) override {
    if (healths.empty()) return nullptr;
    const Health health = healths[std::min(static_cast<size_t>(health_checks++), healths.size() - 1)];
    return loop.after(Duration::zero(), [done, health] { done(health); });
  }

  void on_notice(const std::string& /*line*/) override {}
  void on_detail(const std::string& /*line*/) override {}
  void on_waiting(const std::string& /*text*/) override {}
  void begin_task(const Workers& /*workers*/, bool /*shown*/) override {}
  void on_output(size_t /*index*/, const Chunk& chunk) override { shown += chunk.bytes; }
  void on_transferred(const std::vector<Result>& /*workers*/, std::string_view /*verb*/) override {}
  void on_finished(size_t /*index*/, const Result& /*result*/) override {}
  void on_progress(const std::vector<Activity>& /*workers*/, Clock::duration /*elapsed*/) override {}
  bool congested() const override { return false; }
  bool reader_left() const override { return false; }
  bool finish_task() override { return false; }
};

}  // namespace tpu
