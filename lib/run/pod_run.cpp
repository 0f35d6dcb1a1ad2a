#include "run/pod_run.h"

#include <fmt/format.h>

#include <deque>
#include <utility>

#include "run/worker.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;
using Stage = Worker::Stage;

constexpr Duration kTick = 25ms;
constexpr Duration kProgressInterval = 200ms;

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

/// Decisions about the pod are made between events, never inside a worker's own. Each change of one
/// worker takes constant time.
class PodRun {
 public:
  PodRun(Loop& loop, Transport& transport, const Workers& ids, const Task& task, const RunRules& rules,
         RunListener& listener)
      : loop_(loop), task_(task), rules_(rules), listener_(listener), seen_(ids.size(), Stage::queued) {
    for (size_t i = 0; i < ids.size(); ++i) {
      links_.push_back(transport.link_to(ids[i]));
      const auto output = [this, i](Channel channel, std::string_view bytes) {
        listener_.on_output(i, channel, bytes);
      };
      workers_.emplace_back(ids[i], task, *links_.back(),
                            Worker::Surroundings{Clock::now, output, [this, i] { changed_.push_back(i); }});
      if (const auto known = rules.out_of_reach.find(ids[i].rank); known != rules.out_of_reach.end())
        workers_.back().give_up(known->second);
    }
  }

  PodResult run() {
    const Loop::Pending interrupts = loop_.on_interrupt([this] { interrupt(); });
    schedule_tick();
    try {
      loop_.run_until([this] {
        do {
          take_changes();
          if (!stopping_) admit();
        } while (!changed_.empty());
        apply_backpressure();
        return finished_ == workers_.size() || leaving_;
      });
    } catch (const std::runtime_error& error) {
      // Once a script may have started, a bare error would hide what became of it.
      if (std::ranges::none_of(workers_, &Worker::told_to_start)) throw;
      for (Worker& worker : workers_) worker.give_up({std::string("on this computer, ") + error.what()});
    }
    for (Worker& worker : workers_) {
      worker.abandon();
      result_.workers.push_back(worker.result());
    }
    stopping_ = true;
    if (task_.kind == Task::Kind::start) take_changes();
    result_.elapsed = Clock::now() - began_;
    return result_;
  }

 private:
  void take_changes() {
    for (; !changed_.empty(); changed_.pop_front()) {
      const size_t index = changed_.front();
      const Stage now = workers_[index].stage();
      const Stage before = std::exchange(seen_[index], now);
      if (before == Stage::held) --held_;
      if (now == Stage::held) ++held_;
      if (now == Stage::done && before != Stage::done) on_done(index, workers_[index].result());
    }
  }

  void on_done(size_t index, const Result& result) {
    ++finished_;
    if (result.trouble.kind == Trouble::Kind::stale_route) {
      result_.end = PodResult::End::stale_routes;
      stopping_ = leaving_ = true;
    }
    if (result_.end == PodResult::End::stale_routes) return;
    listener_.on_finished(index, result);
    if (rules_.fail_fast && !stopping_ && result.status() != Status::ok)
      stop_all(fmt::format("--fail_fast: {} {}, so ", label_of({result.id}), name_of(result.status())));
  }

  void admit() {
    if (rules_.fail_fast && task_.kind == Task::Kind::start && admitted_ == 0) {
      for (; connected_ < workers_.size(); ++connected_) workers_[connected_].connect();
      if (held_ < workers_.size()) return;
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
    Workers running;
    for (Worker& worker : workers_) {
      worker.stop(Halted::Cause::stopped);
      if (worker.stopping()) running.push_back(worker.result().id);
    }
    if (!reason || running.empty()) return;
    listener_.on_notice(fmt::format("{}stopping {}: TERM now, KILL after {}; Ctrl-C{} leaves at once",
                                    *reason, label_of(running), format_duration(task_.grace),
                                    result_.end == PodResult::End::interrupted ? " again" : ""));
  }

  void interrupt() {
    result_.end = PodResult::End::interrupted;
    if (stopping_ || task_.kind != Task::Kind::start) {
      leaving_ = true;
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
      if (!stopping_ && listener_.reader_left()) {
        result_.end = PodResult::End::reader_left;
        leaving_ = task_.kind != Task::Kind::start;
        if (!leaving_) stop_all(std::nullopt);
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
  const Task& task_;
  const RunRules& rules_;
  RunListener& listener_;
  std::vector<std::unique_ptr<Link>> links_;
  std::deque<Worker> workers_;
  std::deque<size_t> changed_;
  std::vector<Stage> seen_;  ///< Each worker's stage, as far as the counts below know it.
  PodResult result_;
  Loop::Pending tick_;
  const Time began_ = Clock::now();
  Time last_progress_ = began_;
  size_t admitted_ = 0;
  size_t finished_ = 0;
  size_t connected_ = 0;
  size_t held_ = 0;
  bool leaving_ = false;  ///< Without waiting for the workers.
  bool stopping_ = false;
  bool paused_ = false;
};

}  // namespace

PodResult run_on_pod(Loop& loop, Transport& transport, const Workers& workers, const Task& task,
                     const RunRules& rules, RunListener& listener) {
  return PodRun(loop, transport, workers, task, rules, listener).run();
}

}  // namespace tpu
