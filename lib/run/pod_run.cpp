#include "run/pod_run.h"

#include <fmt/format.h>

#include <deque>

#include "run/ssh_link.h"
#include "run/worker.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;
using Stage = Worker::Stage;

constexpr Duration kTick = 25ms;
constexpr Duration kProgressInterval = 200ms;
constexpr size_t kRsyncsAtOnce = 16;

Activity::Kind activity_of(const Worker& worker) {
  using Kind = Activity::Kind;
  if (worker.stopping()) return Kind::stopping;
  switch (worker.stage()) {
    case Stage::queued:
    case Stage::held:
      return Kind::waiting;
    case Stage::connecting:
    case Stage::resting:
    case Stage::greeting:
      return Kind::connecting;
    case Stage::preparing:
    case Stage::transferring:
      return Kind::transferring;
    case Stage::working:
    case Stage::draining:
      return Kind::running;
    case Stage::done:
      break;
  }
  return Kind::done;
}

class PodRun {
 public:
  PodRun(Loop& loop, Masters& masters, const std::vector<const Route*>& routes, const Task& task,
         const RunRules& rules, RunListener& listener)
      : loop_(loop),
        masters_(masters),
        routes_(routes),
        task_(task),
        rules_(rules),
        listener_(listener),
        rsyncs_(loop, kRsyncsAtOnce, 24h),
        reported_(routes.size(), false) {
    for (size_t i = 0; i < routes.size(); ++i) {
      links_.emplace_back(loop, masters, rsyncs_, *routes[i], task);
      const auto output = [this, i](Channel channel, std::string_view bytes) {
        listener_.on_output(i, channel, bytes);
      };
      workers_.emplace_back(routes[i]->id, task, links_.back(),
                            Worker::Surroundings{Clock::now, output, [this] { changed_ = true; }});
    }
  }

  PodResult run() {
    const Loop::Pending interrupts = loop_.on_interrupt([this] { interrupt(); });
    schedule_tick();
    try {
      // Decisions about the pod are made between events, never inside a worker's own.
      loop_.run_until([this] {
        while (std::exchange(changed_, false)) advance();
        apply_backpressure();
        return finished_ == workers_.size() || result_.abandoned;
      });
    } catch (const std::runtime_error& error) {
      // Once a script may have started, a bare error would hide what became of it.
      if (std::ranges::none_of(workers_, &Worker::told_to_start)) throw;
      for (Worker& worker : workers_) {
        if (worker.stage() != Stage::done) worker.give_up({std::string("on this computer, ") + error.what()});
      }
    }
    for (Worker& worker : workers_) {
      worker.abandon();
      result_.workers.push_back(worker.result());
    }
    if (task_.kind == Task::Kind::start) report_finished();
    result_.elapsed = Clock::now() - began_;
    return result_;
  }

 private:
  void advance() {
    report_finished();
    const auto failed = [](const Worker& w) {
      return w.stage() == Stage::done && w.result().status != Status::ok;
    };
    if (rules_.fail_fast && !stopping_) {
      if (const auto culprit = std::ranges::find_if(workers_, failed); culprit != workers_.end()) {
        stop_all(fmt::format("--fail_fast: {} {}, so ", label_of({culprit->result().id}),
                             name_of(culprit->result().status)));
      }
    }
    if (!stopping_) admit();
  }

  void report_finished() {
    for (size_t i = 0; i < workers_.size(); ++i) {
      if (reported_[i] || workers_[i].stage() != Stage::done) continue;
      reported_[i] = true;
      ++finished_;
      const Result& result = workers_[i].result();
      if (result.status == Status::unreachable) masters_.give_up(*routes_[i], result.trouble);
      listener_.on_finished(i, result);
    }
  }

  void admit() {
    if (rules_.fail_fast && task_.kind == Task::Kind::start && admitted_ == 0) {
      for (Worker& worker : workers_) {
        if (worker.stage() == Stage::queued) worker.connect();
      }
      if (std::ranges::count(workers_, Stage::held, &Worker::stage) < std::ssize(workers_)) return;
    }
    const size_t width = rules_.parallel ? static_cast<size_t>(*rules_.parallel) : workers_.size();
    for (; admitted_ < workers_.size() && admitted_ < finished_ + width; ++admitted_) {
      workers_[admitted_].release();
      if (workers_[admitted_].stage() == Stage::queued) workers_[admitted_].connect();
    }
  }

  /// With no `reason`, nothing is said.
  void stop_all(const std::optional<std::string>& reason) {
    stopping_ = true;
    std::vector<WorkerId> running;
    for (Worker& worker : workers_) {
      worker.stop(Status::stopped);
      if (worker.stopping()) running.push_back(worker.result().id);
    }
    if (!reason || running.empty()) return;
    listener_.on_notice(fmt::format("{}stopping {}: TERM now, KILL after {}; Ctrl-C{} leaves at once",
                                    *reason, label_of(running), format_duration(task_.grace),
                                    result_.interrupted ? " again" : ""));
  }

  void interrupt() {
    result_.interrupted = true;
    if (stopping_ || task_.kind != Task::Kind::start) {
      result_.abandoned = true;
    } else {
      stop_all("");
    }
  }

  void apply_backpressure() {
    if (task_.kind == Task::Kind::errand || listener_.congested() == paused_) return;
    paused_ = !paused_;
    for (Worker& worker : workers_) worker.set_paused(paused_);
  }

  void schedule_tick() {
    tick_ = loop_.after(kTick, [this] {
      schedule_tick();
      for (Worker& worker : workers_) worker.tick();
      if (!stopping_ && rules_.reader_gone && rules_.reader_gone()) {
        result_.abandoned = task_.kind != Task::Kind::start;
        if (!result_.abandoned) stop_all(std::nullopt);
      }
      show_progress();
    });
  }

  void show_progress() {
    if (Clock::now() - last_progress_ < kProgressInterval) return;
    last_progress_ = Clock::now();
    std::vector<Activity> activities;
    for (const Worker& worker : workers_) activities.push_back({activity_of(worker), &worker.result()});
    listener_.on_progress(activities, last_progress_ - began_);
  }

  Loop& loop_;
  Masters& masters_;
  const std::vector<const Route*>& routes_;
  const Task& task_;
  const RunRules& rules_;
  RunListener& listener_;
  Pacer rsyncs_;
  std::deque<SshLink> links_;
  std::deque<Worker> workers_;
  std::vector<bool> reported_;
  PodResult result_;
  Loop::Pending tick_;
  const Time began_ = Clock::now();
  Time last_progress_ = began_;
  size_t admitted_ = 0;
  size_t finished_ = 0;
  bool changed_ = true;
  bool stopping_ = false;
  bool paused_ = false;
};

}  // namespace

PodResult run_on_pod(Loop& loop, Masters& masters, const std::vector<const Route*>& routes, const Task& task,
                     const RunRules& rules, RunListener& listener) {
  return PodRun(loop, masters, routes, task, rules, listener).run();
}

}  // namespace tpu
