#include "keeper/table.h"

#include "keeper/turn.h"

namespace tpu {
namespace {

/// The check of the workers that is under way, or that has been broken off to look at their TPU.
const Checking* check_in(const KeeperStage& stage) {
  const auto* recovering = std::get_if<Recovering>(&stage);
  return recovering != nullptr ? &recovering->from : std::get_if<Checking>(&stage);
}

/// Whatever the last keeper was doing may or may not have happened, so each stage starts with a look.
void on_started(Turn& turn, const KeeperStage& stage, const event::Started& start) {
  Progress& progress = turn.progress;
  const std::optional<JobTpu>& in_use = start.in_use;
  progress.doing.clear();
  progress.tpu.drop_doubts();  // Nobody has been looking.
  if (const auto* waiting = std::get_if<Waiting>(&stage)) return resume(turn, *waiting);
  if (const auto* acquiring = std::get_if<Acquiring>(&stage)) {
    const bool is_new = acquiring->since == 0 && progress.run.id.empty();
    if (is_new && !turn.rules.after.empty() && !progress.has_waited) return resume(turn, Waiting());
    if (acquiring->since != 0 && start.is_unasked && turn.rules.has_cloud()) {
      progress.doing = "looking for its TPU";
      return turn.go(*acquiring, call::Observe());
    }
    if (!is_new || !in_use) return resume(turn, *acquiring);
    progress.tpu = {
        .id = in_use->id, .place = in_use->place, .created = in_use->created, .acquired = turn.now};
    return check_workers(turn, {.is_unobserved = true});
  }
  if (const auto* winding = std::get_if<WindingUp>(&stage)) return resume(turn, *winding);
  if (std::holds_alternative<Settling>(stage)) return turn.go(stage, call::Observe());
  // Its lane has just been using the TPU, which stands idle meanwhile.
  if (const auto* checking = std::get_if<Checking>(&stage);
      checking != nullptr && turn.rules.role == JobRole::point)
    return check_workers(turn, *checking);
  const Checking* from = check_in(stage);
  if (from != nullptr && from->is_unobserved) {
    progress.tpu = {};
    return resume(turn, Acquiring());
  }
  recover(turn,
          {.from = {.was_stopped = from != nullptr && from->was_stopped}, .is_resumed = !start.is_unasked});
}

void on_ended_by_hand(Turn& turn, const KeeperStage& stage, JobEnd::Kind kind) {
  if (const auto* winding = std::get_if<WindingUp>(&stage)) return cut_short(turn, *winding);
  const char* reason = kind == JobEnd::Kind::replaced ? "replaced" : "stopped";
  if (std::holds_alternative<Waiting>(stage)) return end_unstarted(turn, kind, reason);
  wind_up(turn, kind, reason);
}

void on_deadline(Turn& turn, const KeeperStage& stage) {
  // It may well have been its user who stopped the run, and then the TPU must stay.
  if (const Checking* check = check_in(stage); check != nullptr && check->was_stopped)
    return wind_up(turn, JobEnd::Kind::stopped, "stopped");
  wind_up(turn, JobEnd::Kind::deadline, "--deadline has passed");
}

}  // namespace

Transition next(const KeeperRules& rules, KeeperState state, const Event& event, UnixMs now) {
  if (state.in<Ended>() != nullptr) return {std::move(state)};
  Turn turn{rules, now, {{std::move(state.progress)}}};
  if (const auto* silence = std::get_if<event::Unreachable>(&event); silence != nullptr && silence->saw_death)
    turn.progress.tpu.is_gone = true;

  if (const auto* started = std::get_if<event::Started>(&event)) {
    on_started(turn, state.stage, *started);
  } else if (const auto* by_hand = std::get_if<event::EndedByHand>(&event)) {
    on_ended_by_hand(turn, state.stage, by_hand->kind);
  } else if (std::holds_alternative<event::DeadlinePassed>(event)) {
    on_deadline(turn, state.stage);
  } else {
    std::visit(
        [&]<typename Kind>(Kind& stage) {
          if constexpr (!std::is_same_v<Kind, Ended>) handle(turn, std::move(stage), event);
        },
        state.stage);
  }

  // Once a run has ended, its work is done or not whatever the time.
  const KeeperState& result = turn.out.state;
  if (result.end() == nullptr && result.in<Settling>() == nullptr) turn.out.deadline = rules.deadline;
  return std::move(turn.out);
}

}  // namespace tpu
