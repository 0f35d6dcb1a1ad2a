#include "run/pod_run.h"

#include <fmt/format.h>

#include <deque>
#include <set>
#include <utility>

#include "run/input_feed.h"
#include "run/loss_watch.h"
#include "run/worker.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;
using Stage = Worker::Stage;
using Permit = Worker::Permit;

constexpr Duration kTick = 25ms;
constexpr Duration kProgressInterval = 200ms;

Activity::Kind activity_of(const Worker& worker) {
  using Kind = Activity::Kind;
  const Stage stage = worker.stage();
  if (worker.stopping() || stage == Stage::replacing) return Kind::stopping;
  if (stage == Stage::done) return Kind::done;
  if (stage >= Stage::working) return Kind::running;
  if (stage >= Stage::preparing && stage <= Stage::transferring) return Kind::transferring;
  return stage >= Stage::connecting && stage <= Stage::greeting ? Kind::connecting : Kind::waiting;
}

bool was_halted_for(const Result& result, Halted::Cause cause) {
  return result.is<Halted>() && std::get<Halted>(result.ending).cause == cause;
}

/// Decisions about the pod are made between events, never inside a worker's own. Each change of one
/// worker takes constant time.
class PodRun : private Worker::Surroundings {
 public:
  PodRun(Loop& loop, Transport& transport, const Workers& ids, const Task& task, const RunRules& rules,
         RunListener& listener)
      : loop_(loop),
        task_(task),
        rules_(rules),
        listener_(listener),
        losses_(rules.check_health),
        stalls_(ids.size()),
        relay_{.workers = ids.size(), .is_off = rules.uploads_directly},
        seen_(ids.size()) {
    Surroundings& surroundings = *this;
    for (size_t i = 0; i < ids.size(); ++i) {
      links_.push_back(transport.link_to(ids[i]));
      workers_.emplace_back(i, ids[i], task, *links_.back(), surroundings);
      if (const auto known = rules.out_of_reach.find(ids[i].rank); known != rules.out_of_reach.end())
        workers_.back().give_up(known->second);
    }
    if (task.input)
      input_.emplace(loop, transport, task, ids,
                     [this](size_t i) { workers_[i].stop(Halted::Cause::input_cut); });
  }

  PodResult run() {
    const Loop::Pending interrupts = loop_.on_interrupt([this] { interrupt(); });
    schedule_tick();
    try {
      loop_.run_until([this] {
        do {
          take_changes();
          while (std::exchange(relay_.has_news, false)) {
            for (Worker& worker : workers_) worker.poll_delivery();
          }
          if (!stopping_) advance();
          if (std::exchange(has_new_speaker_, false)) watch_for_stall();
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
    result_.health = losses_.health();
    return result_;
  }

 private:
  /// A worker, as far as the counts know it.
  struct Seen {
    Stage stage = Stage::queued;
    bool has_moved_files = false;
  };

  Time now() const override { return Clock::now(); }
  void on_changed(size_t index) override { changed_.push_back(index); }
  const Strings& runs_to_replace() const override { return runs_to_replace_; }
  Relay& relay() override { return relay_; }
  StallWatch& stall_watch() override { return stalls_; }

  void on_output(size_t index, const Chunk& chunk) override {
    // What comes with a time was in the log before the worker reported its silence.
    if (chunk.time == 0 && stalls_.on_output(index, now())) has_new_speaker_ = true;
    Chunk dated = chunk;
    if (dated.time == 0 && task_.is_whole_log) dated.time = unix_now();
    if (!rules_.tap || rules_.tap(index, dated)) listener_.on_output(index, dated);
  }

  void on_notice(size_t index, const std::string& text) override {
    listener_.on_notice(label_of({workers_[index].result().id}) + " " + text);
  }

  std::optional<WorkerId> twin_of(size_t index, const std::string& greeting) override {
    const size_t first = machines_.try_emplace(greeting, index).first->second;
    return first == index ? std::nullopt : std::optional(workers_[first].result().id);
  }

  void take_changes() {
    for (; !changed_.empty(); changed_.pop_front()) {
      const size_t index = changed_.front();
      const Worker& worker = workers_[index];
      const Stage before = std::exchange(seen_[index].stage, worker.stage());
      if (before == Stage::held) --held_;
      if (worker.stage() == Stage::held) ++held_;
      if (worker.stage() == Stage::done && before != Stage::done) on_done(index, worker.result());
      if (input_ && worker.is_running()) input_->open(index);
      if (input_ && worker.stage() == Stage::done) input_->close(index);
      if (rules_.fail_fast && !stopping_ && worker.is_failing())
        stop_all(fmt::format("--fail_fast: {} printed a line that matches --fail_on, so ",
                             label_of({worker.result().id})),
                 Halted::Cause::stopped, /*with_stacks=*/true);
      if (task_.files && !worker.has_files_to_move() && !std::exchange(seen_[index].has_moved_files, true) &&
          ++moved_ == workers_.size()) {
        report_transfers();
      }
    }
  }

  void report_transfers() {
    std::vector<Result> results;
    for (const Worker& worker : workers_) {
      if (!worker.result().is<NotStarted>() &&
          !(task_.kind == Task::Kind::errand && worker.result().is<Skipped>()))
        results.push_back(worker.result());
    }
    listener_.on_transferred(results, task_.kind == Task::Kind::start ? "uploaded" : "fetched");
  }

  void on_done(size_t index, const Result& result) {
    ++finished_;
    if (result.trouble.kind == Trouble::Kind::stale_route) {
      result_.end = PodResult::End::stale_routes;
      stopping_ = leaving_ = true;
    }
    if (result_.end == PodResult::End::stale_routes) return;
    if (rules_.leaves_on_loss && (result.may_be_running() || result.status() == Status::unreachable)) {
      if (result_.end == PodResult::End::complete) result_.end = PodResult::End::time_up;
      // Those of a TPU that is going still have their last words to say.
      leaving_ = leaving_ || !losses_.health().gone.contains(result.id.slice);
      return;
    }
    listener_.on_finished(index, result);
    if (stopping_ || result.status() == Status::ok) return;
    if (task_.all_or_none && permit_ < Permit::await_turn) {
      stop_all(std::nullopt);
    } else if (rules_.fail_fast && was_halted_for(result, Halted::Cause::stalled)) {
      // It only kept the timer, and is no more to blame than the others.
      stop_all("--stall_timeout has passed, so ", Halted::Cause::stalled);
    } else if (rules_.fail_fast) {
      stop_all(fmt::format("--fail_fast: {} {}, so ", label_of({result.id}), name_of(result.status())),
               Halted::Cause::stopped, was_halted_for(result, Halted::Cause::matched));
    }
  }

  void watch_for_stall() {
    if (!stalls_.is_on() || stopping_ || leaving_) return;
    std::vector<StallWatch::Presence> presences;
    presences.reserve(workers_.size());
    for (const Worker& worker : workers_) presences.push_back(worker.presence());
    const StallWatch::Decision decision = stalls_.decide(presences, now());
    for (const auto& [index, silence] : decision.timers) workers_[index].set_stall_timer(silence);
    if (decision.asks_again) {
      for (Worker& worker : workers_) worker.ask_again();
    }
    if (decision.has_stalled) stop_stalled();
  }

  /// Workers that wait their turn still get it.
  void stop_stalled() {
    const std::string reason =
        fmt::format("--stall_timeout: no worker has printed for {}, so ", format_duration(stalls_.timeout()));
    if (rules_.fail_fast || !rules_.parallel) return stop_all(reason, Halted::Cause::stalled);
    for (size_t i = 0; i < workers_.size(); ++i) {
      if (workers_[i].presence() != StallWatch::Presence::running) continue;
      stalls_.on_stalled(i);
      workers_[i].stop(Halted::Cause::stalled);
    }
  }

  void advance() {
    if (task_.all_or_none && permit_ < Permit::await_turn) return pass_gate();
    const size_t width = rules_.parallel ? static_cast<size_t>(*rules_.parallel) : workers_.size();
    for (; admitted_ < workers_.size() && admitted_ < finished_ + width; ++admitted_) {
      workers_[admitted_].allow(Permit::start);
      workers_[admitted_].connect();
    }
  }

  /// The pod takes each step of a launch only when every worker has done the one before.
  void pass_gate() {
    for (; connected_ < workers_.size(); ++connected_) workers_[connected_].connect();
    if (held_ < workers_.size()) return;
    if (permit_ == Permit::reserve) find_runs_to_replace();
    permit_ = static_cast<Permit>(static_cast<int>(permit_) + 1);
    if (permit_ == Permit::replace && !runs_to_replace_.empty())
      listener_.on_notice("--replace: stopping " + join(runs_to_replace_, ", "));
    for (Worker& worker : workers_) worker.allow(permit_);
  }

  void find_runs_to_replace() {
    // A launch that --once skips everywhere does not happen.
    if (std::ranges::all_of(workers_, [](const Worker& worker) { return worker.reservation().skips; }))
      return;
    std::set<std::string> ids;
    for (const Worker& worker : workers_)
      ids.insert(worker.reservation().namesakes.begin(), worker.reservation().namesakes.end());
    runs_to_replace_.assign(ids.begin(), ids.end());
  }

  /// With no `reason`, nothing is said.
  void stop_all(const std::optional<std::string>& reason, Halted::Cause cause = Halted::Cause::stopped,
                bool with_stacks = false) {
    stopping_ = true;
    Workers running;
    Duration grace{};
    for (Worker& worker : workers_) {
      worker.stop(cause, with_stacks);
      grace = std::max(grace, worker.grace());
      if (worker.stopping()) running.push_back(worker.result().id);
    }
    if (!reason || running.empty()) return;
    listener_.on_notice(fmt::format("{}stopping {}: TERM now, KILL after {}; Ctrl-C{} leaves at once",
                                    *reason, label_of(running), format_duration(grace),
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
      for (Worker& worker : workers_) {
        worker.tick();
        losses_.look_at(worker);
      }
      watch_for_stall();
      if (rules_.leaves_on_loss && losses_.has_heard_last_words()) leaving_ = true;
      if (!stopping_ && listener_.reader_left()) {
        result_.end = PodResult::End::reader_left;
        leaving_ = task_.kind != Task::Kind::start;
        if (!leaving_) stop_all(std::nullopt);
      }
      if (rules_.leave_at && Clock::now() >= *rules_.leave_at && result_.end == PodResult::End::complete) {
        result_.end = PodResult::End::time_up;
        leaving_ = true;
      }
      if (rules_.detach_after && !stopping_) detach_if_well();
      show_progress();
    });
  }

  void detach_if_well() {
    const auto is_settled = [](const Worker& worker) {
      return worker.is_running() || worker.stage() == Stage::done;
    };
    if (!std::ranges::all_of(workers_, is_settled)) return;
    if (!all_began_) all_began_ = Clock::now();
    if (Clock::now() - *all_began_ < *rules_.detach_after) return;
    for (Worker& worker : workers_) worker.detach();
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
  LossWatch losses_;
  StallWatch stalls_;
  Relay relay_;
  std::vector<std::unique_ptr<Link>> links_;
  std::deque<Worker> workers_;
  std::deque<size_t> changed_;
  std::vector<Seen> seen_;
  std::map<std::string, size_t> machines_;  ///< The first worker to give each greeting.
  std::optional<InputFeed> input_;
  std::optional<Time> all_began_;
  Strings runs_to_replace_;
  Permit permit_ = Permit::reserve;
  PodResult result_;
  Loop::Pending tick_;
  const Time began_ = Clock::now();
  Time last_progress_ = began_;
  size_t connected_ = 0;
  size_t held_ = 0;
  size_t moved_ = 0;
  size_t admitted_ = 0;
  size_t finished_ = 0;
  bool stopping_ = false;
  bool leaving_ = false;  ///< Without waiting for the workers.
  bool paused_ = false;
  bool has_new_speaker_ = false;
};

}  // namespace

PodResult run_on_pod(Loop& loop, Transport& transport, const Workers& workers, const Task& task,
                     const RunRules& rules, RunListener& listener) {
  return PodRun(loop, transport, workers, task, rules, listener).run();
}

}  // namespace tpu
