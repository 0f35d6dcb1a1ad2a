// The cloud and the workers of a sweep's night, with the rules that a single call can break.

#include "night/sweep_world.h"

namespace tpu::sweep_night {
namespace {

using Verdict = RunEnd::Verdict;

class Model {
 public:
  Model(World& world, const SweepTask& task, const KeeperState& state)
      : world_(world), task_(task), progress_(state.progress), place_(world.places.at(task.lane)) {}

  std::optional<Event> operator()(const call::Observe& /*call*/) const {
    using enum PodState::Phase;
    if (world_.api_down_until > world_.now) return event::Observed{{.phase = unknown, .text = "no network"}};
    if (!place_.tpu) return event::Observed{{.phase = absent, .text = "not found"}, place_.removed};
    const Tpu& tpu = *place_.tpu;
    PodState pod{.phase = ready, .text = "READY", .id = tpu.id, .is_ours = true};
    if (tpu.ready_at > world_.now) pod.phase = coming;
    if (tpu.silent_until > world_.now) pod.text = pod.bad_health = "TIMEOUT";
    if (world_.is_dead(tpu)) pod = {.phase = dead, .text = "PREEMPTED", .id = tpu.id, .is_ours = true};
    return event::Observed{pod, place_.removed};
  }

  std::optional<Event> operator()(const call::Create& /*call*/) const {
    require(!world_.is_stopped, "nothing is created after a stop");
    require(!place_.tpu, "never more than N TPUs exist");
    require(!place_.is_taken, "a TPU that someone deleted is not made again");
    if (world_.api_down_until > world_.now)
      return event::Ordered{Refusal{Refusal::Kind::passing, "no network"}};
    if (place_.stockout_until > world_.now)
      return event::Ordered{Refusal{Refusal::Kind::stockout, "no capacity"}};
    place_.tpu =
        Tpu{.id = "tpu" + std::to_string(++world_.made), .ready_at = world_.now + world_.between(20s, 3min)};
    return event::Ordered();
  }

  std::optional<Event> operator()(const call::Remove& /*call*/) const {
    require(!world_.is_stopped, "nothing is deleted after a stop");
    if (world_.api_down_until > world_.now)
      return event::Ordered{Refusal{Refusal::Kind::passing, "no network"}};
    if (answers() && task_.kind == SweepTask::Kind::closing) {
      const auto is_here = [&](const PointState& point) {
        return point.has_task() && point.lane == task_.lane;
      };
      require(std::ranges::none_of(world_.state.points, is_here), "no TPU is deleted under a point");
    }
    world_.delete_tpu(place_);
    place_.removed = world_.now;
    return event::Ordered();
  }

  template <typename WorkersCall>
  std::optional<Event> operator()(const WorkersCall& call) const {
    if (!answers()) return event::Unreachable{"no answer"};
    if constexpr (requires { ask(call); }) {
      return ask(call);
    } else {
      throw Breach{"a task with no bucket makes none of the other calls"};
    }
  }

 private:
  bool answers() const {
    const std::optional<Tpu>& tpu = place_.tpu;
    return tpu && tpu->ready_at <= world_.now && !world_.is_dead(*tpu) && tpu->silent_until <= world_.now;
  }
  std::vector<Run>& runs() const { return place_.tpu->runs; }
  Run* current() const {
    const auto run =
        std::ranges::find(runs(), progress_.run.id, [](const Run& each) { return each.record.id; });
    return run == runs().end() ? nullptr : &*run;
  }

  Event ask(const call::Survey& /*call*/) const {
    event::Surveyed seen{.is_stopped = place_.tpu->forbidden.contains(progress_.job),
                         .next_run = "run" + std::to_string(++world_.launched)};
    for (const Run& run : runs()) {
      if (run.job == progress_.job) seen.ours = run.record;
    }
    return seen;
  }

  void check_launch() const {
    require(!world_.is_stopped, "nothing is launched after a stop");
    for (const Place& place : world_.places) {
      for (const Run& run : place.tpu ? place.tpu->runs : std::vector<Run>()) {
        if (!world_.is_live(*place.tpu, run)) continue;
        require(task_.point == kNone || run.point != task_.point, "no point is live twice");
        require(&place != &place_, "a TPU runs one thing at a time");
      }
    }
    if (task_.point == kNone) return;
    require(world_.state.points[task_.point].stage != PointState::Stage::succeeded,
            "no point succeeds twice");
    require(!world_.sweep.setup || std::ranges::any_of(runs(), is_good_setup),
            "a point runs only after the setup");
  }

  static bool is_good_setup(const Run& run) {
    return run.point == kNone && run.verdict == Verdict::succeeded;
  }

  Event ask(const call::Launch& /*call*/) const {
    check_launch();
    Run run{progress_.run, progress_.job, task_.point,
            world_.now + world_.between(1s, world_.one_in(2) ? 20s : 10min)};
    run.record.fate = JobRun::Fate::started;
    const bool fails =
        task_.point == kNone ? world_.is_setup_broken : world_.failures_left[task_.point]-- > 0;
    if (fails) run.verdict = Verdict::failed;
    runs().push_back(run);
    return event::Launched();
  }

  std::optional<Event> ask(const call::Follow& /*call*/) const {
    const Run* run = current();
    if (run == nullptr) return event::Unreachable{"the workers have no record of its run"};
    if (run->ends > world_.now) return std::nullopt;
    const char* reason = run->verdict == Verdict::succeeded ? "succeeded" : "it did not succeed";
    return event::Followed{
        {run->verdict, reason, {}, Duration(world_.now - run->ends), run->verdict == Verdict::lost}};
  }

  Event ask(const call::Halt& call) const {
    if (call.is_by_hand) place_.tpu->forbidden.insert(progress_.job);
    for (Run& run : runs()) {
      const bool is_meant =
          run.job == progress_.job || run.record.id == (call.run.empty() ? progress_.run.id : call.run);
      if (!is_meant || run.ends <= world_.now) continue;
      run.ends = world_.now;
      run.verdict = Verdict::stopped;
    }
    return event::Done();
  }

  Event ask(const call::Fetch& /*call*/) const {
    const Run* run = current();
    if (run == nullptr) return event::Fetched{.missing = "results", .has_any = false};
    if (run->verdict == Verdict::succeeded && run->is_whole) world_.fetched.insert(run->point);
    return event::Fetched();
  }

  static Event ask(const call::SetAside& /*call*/) { return event::Done(); }

  Event ask(const call::Inspect& /*call*/) const {
    const bool is_used = std::ranges::any_of(runs(), [&](const Run& run) { return run.ends > world_.now; });
    return event::Inspected{.user = is_used ? "it has another job" : ""};
  }

  Event ask(const call::CopyLogs& /*call*/) const {
    const Run* run = current();
    if (run == nullptr || run->ends > world_.now) return event::Followed();
    return event::Followed{{run->verdict, "it has ended", {}, Duration(world_.now - run->ends)}};
  }

  static Event ask(const call::Mark& /*call*/) { return event::Done(); }

  World& world_;
  const SweepTask& task_;
  const Progress& progress_;
  Place& place_;
};

}  // namespace

std::optional<Event> answer(World& world, const SweepTask& task, const KeeperState& state, const Call& call) {
  return std::visit(Model(world, task, state), call);
}

}  // namespace tpu::sweep_night
