// One night of a sweep: its command, its faults, the keepers, and the rules that hold at its end.

#include <fmt/format.h>

#include <utility>

#include "keeper/store/job_format.h"
#include "night/sweep_world.h"
#include "sweep/journal.h"

namespace tpu::sweep_night {
namespace {

using Stage = PointState::Stage;

constexpr UnixMs kNever = std::numeric_limits<UnixMs>::max();

/// Only for rules_for.
class OneZone : public Lifecycle {
  PodState observe() override { return {}; }
  Strings places() const override { return {"zone"}; }
  std::string wanted() const override { return "v6e-8"; }
  std::optional<Refusal> create(size_t /*place*/, Duration /*expiry*/) override { return {}; }
  std::optional<Refusal> remove() override { return {}; }
  void check_creatable(Problems& /*problems*/) const override {}
  std::vector<Strings> look_commands(size_t /*place*/) const override { return {}; }
  Strings create_command(size_t /*place*/, Duration /*expiry*/) const override { return {}; }
  Strings remove_command(size_t /*place*/) const override { return {}; }
};

/// A task's folder, and its process if `due` is set.
struct TaskKeeper {
  SweepTask task;
  KeeperRules rules;
  KeeperState state;
  Call call;
  UnixMs due = 0, deadline = 0;
  bool is_waiting = false, was_asked = false;
};

class Night {
 public:
  Night(std::uint64_t seed, bool tells_story)
      : world_{.random = std::mt19937_64(seed), .tells_story = tells_story} {}

  Outcome run() {
    try {
      give_command();
      for (const UnixMs dawn = world_.now + Duration(96h).count(); !world_.state.has_ended(); step())
        require(world_.now < dawn && ++steps_ < 200'000, "once the faults stop, the sweep ends");
      judge();
    } catch (const Breach& breach) {
      world_.outcome.breach = breach.rule;
    }
    return std::move(world_.outcome);
  }

 private:
  void give_command() {
    World& w = world_;
    Job& job = w.sweep = {.id = "sweep", .name = "train", .address = {{"tpu"}}};
    job.keep.create = true;
    job.keep.settle = 30s;
    job.keep.restarts = w.one_in(3) ? static_cast<int>(w.random() % 3) : kUnlimited;
    job.keep.retries = w.one_in(2) ? 0 : 1;
    job.keep.delete_after = w.one_in(4) ? (w.one_in(2) ? "" : "success") : "end";
    if (w.one_in(4)) job.keep.linger = 5min;
    if (!w.one_in(3)) job.keep.fetch = {"results:out"};
    if (!w.one_in(3)) job.setup.emplace();
    if (w.one_in(12)) job.deadline = w.now + w.between(1min, 1h);
    w.is_setup_broken = job.setup && w.one_in(30);
    has_typo_ = w.one_in(12);
    for (size_t count = 1 + w.random() % 10; order_.points.size() < count;) {
      order_.points.push_back(
          {"p" + std::to_string(order_.points.size()), {{"X", std::to_string(order_.points.size())}}});
      w.failures_left.push_back(has_typo_ || w.one_in(25) ? 1000 : w.one_in(12) ? 1 : 0);
    }
    all_can_succeed_ = !w.is_setup_broken && job.deadline == 0 && job.keep.restarts == kUnlimited &&
                       std::ranges::max(w.failures_left) <= *job.keep.retries;
    order_.lanes = lane_names("tpu", 1 + static_cast<int>(w.random() % 4));
    w.places.resize(order_.lanes.size());
    if (w.places.size() > 1 && w.one_in(3)) {
      starved_ = static_cast<int>(w.random() % w.places.size());
      w.places[starved_].stockout_until = kNever;
      w.is_setup_broken = false;  // The only TPU that is left would be waited for without end, as was asked.
      w.note("a TPU that is never granted");
    }
    faults_until_ = w.now + w.between(0s, 2h);
    next_fault_ = w.now + w.between(0s, 15min);
    kill_odds_ = w.one_in(2) ? 0 : 10 + w.random() % 200;
    uses_journal_ = w.one_in(10);
    rules_ = sweep_rules_for(job);
    begin_round(rules_, w.state, order_);
    start_keeper(/*is_unasked=*/false);
  }

  void start_keeper(bool is_unasked) {
    if (uses_journal_) journal_ = encode_journal(world_.state);
    asked_for_.clear();
    if (!is_unasked) {
      for (const SweepTask& task : tasks_of(world_.state)) asked_for_.insert(task.number);
      for (Place& place : world_.places) place.is_taken = false;
    }
    take(sweep_event::Started{is_unasked});
  }

  /// Only one that is sound and in use. Any other may be taken for preempted.
  void delete_by_hand(size_t lane) {
    Place& place = world_.places[lane];
    const bool is_sound = place.tpu && place.tpu->dies_at == 0 && place.tpu->silent_until == 0;
    // A TPU that is never granted would be waited for without end, as was asked.
    if (starved_ != kNone) return;
    // Until a keeper has had its first look, the user's asking for the sweep covers it.
    const bool is_asked_for = !asked_for_.empty() || std::ranges::any_of(keepers_, [](const auto& entry) {
      const auto* recovering = entry.second.state.template in<Recovering>();
      return recovering != nullptr && recovering->is_resumed;
    });
    if (!is_sound || world_.state.lanes[lane].stage != Lane::Stage::ready || is_asked_for) return;
    world_.note("someone deletes a TPU");
    all_can_succeed_ = false;
    world_.delete_tpu(place);
    place.is_taken = true;
  }

  void take(const SweepEvent& event) {
    const SweepStep step = advance(rules_, world_.state, event, world_.now);
    due_ = step.due == 0 ? kNever : step.due;
    if (uses_journal_) journal_ += encode_step(world_.state, step);
    for (const std::string& line : step.said) world_.tell(line);
    for (const PointNotice& notice : step.notices) {
      if (notice.kind != effect::Notify::Kind::end ||
          world_.state.points[notice.point].stage != Stage::succeeded)
        continue;
      require(succeeded_.insert(notice.point).second, "no point succeeds twice");
      require(world_.sweep.keep.fetch.empty() ? has_run_whole(notice.point)
                                              : world_.fetched.contains(notice.point),
              "a point has succeeded only when it has done its work, and its results have arrived");
    }
    has_news_ = true;
  }

  bool has_run_whole(int point) const {
    const auto has_it = [&](const Place& place) {
      return place.tpu && std::ranges::any_of(place.tpu->runs, [&](const Run& run) {
               return run.point == point && world_.has_done_work(*place.tpu, run);
             });
    };
    return world_.ran_whole.contains(point) || std::ranges::any_of(world_.places, has_it);
  }

  /// With all its tasks' keepers, whose calls may or may not have been made.
  bool is_killed() {
    World& w = world_;
    if (kill_odds_ == 0 || w.now > faults_until_ || !w.one_in(kill_odds_) || w.state.has_ended())
      return false;
    w.note("the keeper is killed");
    for (auto& entry : keepers_) entry.second.due = 0;
    if (uses_journal_) {
      const std::string expected = encode_journal(w.state);
      w.state = decode_journal(journal_ + "{\"cut off");
      require(encode_journal(w.state) == expected, "the journal has every change");
    }
    w.now += w.between(0s, w.one_in(3) ? 30min : 10s);
    if (w.one_in(20)) delete_by_hand(w.random() % w.places.size());
    const bool is_unasked = w.one_in(2);
    if (is_unasked) w.note("its machine starts it again");
    if (!is_unasked && !w.state.by_hand && w.one_in(2)) {
      w.note("the same command is given again");
      has_repeated_ = true;
      begin_round(rules_, w.state, order_);
    }
    start_keeper(is_unasked);
    return true;
  }

  void feed(TaskKeeper& keeper, const Event& event) {
    Transition transition = next(keeper.rules, keeper.state, event, world_.now);
    keeper.state = std::move(transition.state);
    keeper.call = transition.call;
    keeper.due = world_.now + transition.pause.count() + world_.between(10ms, 2s);
    keeper.deadline = transition.deadline;
    for (const Effect& effect : transition.effects) {
      keeper.is_waiting = keeper.is_waiting || std::holds_alternative<effect::LongWait>(effect);
      if (const auto* say = std::get_if<effect::Say>(&effect))
        world_.tell(fmt::format("  #{} {}", keeper.task.number, say->text));
    }
    if (world_.tells_story && keeper.state.in<Ended>() != nullptr)
      world_.tell(fmt::format("  #{} ends: {}", keeper.task.number, name_of(keeper.state.end()->kind)));
    if (!is_killed()) take(sweep_event::Reported{keeper.task.number, keeper.state, "", keeper.is_waiting});
  }

  /// Starts or signals one keeper, if any needs that.
  bool tend() {
    const std::vector<SweepTask> tasks = tasks_of(world_.state);
    std::erase_if(keepers_, [&](const auto& entry) {
      return std::ranges::count(tasks, entry.first, &SweepTask::number) == 0;
    });
    for (const SweepTask& task : tasks) {
      if (!keepers_.contains(task.number)) {
        const OneZone cloud;
        world_.tell(fmt::format("  #{} is {} on lane {}", task.number,
                                task.point != kNone                     ? "p" + std::to_string(task.point)
                                : task.kind == SweepTask::Kind::opening ? "an opening"
                                                                        : "a closing",
                                task.lane));
        keepers_[task.number] = {task, rules_for(job_of_task(world_.sweep, world_.state, task), &cloud),
                                 first_state_of(world_.sweep, world_.state, task, world_.now)};
      }
      TaskKeeper& keeper = keepers_[task.number];
      if (keeper.due != 0 && (!task.asked_end || keeper.was_asked)) continue;
      keeper.was_asked = task.asked_end.has_value();
      const event::Started started{.is_unasked = asked_for_.erase(task.number) == 0};
      feed(keeper, task.asked_end ? Event(event::EndedByHand{*task.asked_end}) : Event(started));
      return true;
    }
    return false;
  }

  void bring_fault() {
    World& w = world_;
    next_fault_ = w.now > faults_until_ ? kNever : w.now + w.between(1s, 15min);
    const size_t lane = w.random() % w.places.size();
    Place& place = w.places[lane];
    Tpu* tpu = place.tpu && !w.is_dead(*place.tpu) && place.tpu->ready_at <= w.now ? &*place.tpu : nullptr;
    const auto end_runs = [&](RunEnd::Verdict verdict) {
      for (Run& run : tpu->runs) {
        if (run.ends > w.now) run = {run.record, run.job, run.point, w.now, verdict, /*is_whole=*/false};
      }
    };
    const std::uint64_t kind = w.random() % 24;
    if (kind < 6 && tpu != nullptr) {
      w.note("a preemption");
      tpu->dies_at = w.now;
    } else if (kind < 10 && tpu != nullptr && tpu->dies_at == 0) {
      w.note("a preemption at which the script exits 0");
      end_runs(RunEnd::Verdict::succeeded);
      tpu->dies_at = w.now + w.between(1s, 25s);
    } else if (kind < 12 && tpu != nullptr) {
      w.note("a worker restarts");
      end_runs(RunEnd::Verdict::lost);
    } else if (kind < 15 && tpu != nullptr) {
      w.note("a TPU goes silent while its point runs on");
      tpu->silent_until = w.now + w.between(1min, 1h);
      if (!tpu->runs.empty() && tpu->runs.back().ends > w.now) tpu->runs.back().ends += w.between(0s, 1h);
    } else if (kind < 18) {
      place.stockout_until = std::max(place.stockout_until, w.now + w.between(1min, 1h));
    } else if (kind < 20) {
      w.api_down_until = w.now + w.between(10s, 20min);
    } else if (kind == 20 && w.one_in(2)) {
      w.note("a point is stopped");
      all_can_succeed_ = false;
      take(sweep_event::PointStopped{static_cast<int>(w.random() % w.state.points.size())});
    } else if (kind == 21 && w.one_in(3)) {
      w.note("the sweep is stopped");
      all_can_succeed_ = false;
      take(sweep_event::EndedByHand());
      w.is_stopped = true;
    } else if (kind == 22) {
      delete_by_hand(lane);
    }
  }

  void step() {
    if (std::exchange(has_news_, false) && (is_killed() || tend())) return;
    TaskKeeper* first = nullptr;
    const auto time_of = [](const TaskKeeper& keeper) {
      return keeper.deadline == 0 ? keeper.due : std::min(keeper.due, keeper.deadline);
    };
    for (auto& entry : keepers_) {
      if (first == nullptr || time_of(entry.second) < time_of(*first)) first = &entry.second;
    }
    const UnixMs keeper_due = first == nullptr ? kNever : time_of(*first);
    require(std::min(keeper_due, due_) != kNever, "a sweep that has not ended is doing something");
    world_.now = std::max(world_.now, std::min({keeper_due, due_, next_fault_}));
    if (world_.now >= next_fault_) return bring_fault();
    if (world_.now >= due_) return take(sweep_event::Due());
    if (first->deadline != 0 && world_.now >= first->deadline) return feed(*first, event::DeadlinePassed());
    const std::optional<Event> event = answer(world_, first->task, first->state, first->call);
    if (!event) first->due = world_.now + world_.between(1s, 30s);
    if (event && !is_killed()) feed(*first, *event);
  }

  void judge() {
    World& w = world_;
    const SweepState& state = w.state;
    w.note("it ends as " + name_of(state.end->kind));
    require(state.count(Stage::succeeded) == succeeded_.size(), "no success is forgotten");
    require(!all_can_succeed_ || state.end->kind == JobEnd::Kind::succeeded,
            "with restarts left, every point succeeds");
    require(state.end->kind != JobEnd::Kind::succeeded || succeeded_.size() == state.points.size(),
            "nothing unfinished is called done");
    require(state.count(Stage::waiting) == 0 || state.by_hand || !state.end->reason.empty(),
            "a point that was not run is explained");
    for (const PointState& point : state.points) {
      w.note("a point ends as " + name_of(point.stage));
      require(point.restarts <= rules_.restarts && point.retries <= rules_.retries,
              "the limits hold for each point");
      if (!point.attempts.empty() && point.attempts.front().lane != point.attempts.back().lane)
        w.note("a point moves to another TPU");
    }
    if (contains(state.end->reason, "first three")) w.note("three failures end it");
    if (has_typo_ && state.lanes.size() == 1 && !has_repeated_ &&
        state.count(Stage::stopped) + state.count(Stage::lost) == 0)
      require(state.count(Stage::failed) <= kTrialPoints, "a typo costs three points");
    for (size_t i = 0; i < w.places.size(); ++i) {
      const Lane& lane = state.lanes[i];
      if (!w.places[i].tpu) continue;
      require(lane.closed && lane.closed->tpu != Ended::Tpu::deleted && lane.closed->tpu != Ended::Tpu::none,
              "a TPU that is left is named");
      require(w.sweep.keep.delete_after != "end" || state.by_hand || !lane.closed->why.empty(),
              "--delete_after end leaves no TPU without a reason");
      require(w.sweep.keep.delete_after != "end" || !all_can_succeed_, "a sweep that succeeds leaves no TPU");
      const auto is_live = [&](const Run& run) {
        return run.point != kNone && w.is_live(*w.places[i].tpu, run);
      };
      require(std::ranges::none_of(w.places[i].tpu->runs, is_live) || !lane.stray.id.empty(),
              "a point that may still run is told of");
    }
  }

  World world_;
  SweepOrder order_;
  SweepRules rules_;
  std::map<int, TaskKeeper> keepers_;
  std::set<int> succeeded_;
  std::set<int> asked_for_;  ///< The tasks that the user has just asked for again.
  std::string journal_;
  UnixMs due_ = kNever, next_fault_ = kNever, faults_until_ = 0;
  std::uint64_t kill_odds_ = 0;
  int steps_ = 0, starved_ = kNone;
  bool has_typo_ = false, all_can_succeed_ = false, uses_journal_ = false, has_repeated_ = false,
       has_news_ = false;
};

}  // namespace

Outcome simulate(std::uint64_t seed, bool tells_story) {
  return Night(seed, tells_story).run();
}

}  // namespace tpu::sweep_night
