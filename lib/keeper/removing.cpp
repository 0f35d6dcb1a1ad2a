// The last of winding up: withdrawing our request, and deleting the TPU if that is asked for and safe.

#include <fmt/format.h>

#include "keeper/turn.h"

namespace tpu {
namespace {

/// For a TPU that is not this job's own making, whose workers must say that nothing runs there.
constexpr int kMostInspections = 5;
constexpr int kMostInspectionsAfterRun = 60;
/// Where no delete was asked for, or the refusal sounds final: even a 403 can pass, and a TPU that stays is
/// dear.
constexpr int kMostRemovals = 3;

constexpr const char* kNotInspected = "its workers do not answer, so it is not known what runs there";

void observe_later(Turn& turn, WindingUp stage) {
  const Duration pause = stage.pause.next();
  turn.go(std::move(stage), call::Observe(), pause);
}

void put_off(Turn& turn, WindingUp stage, const std::string& why) {
  turn.tell("--delete_after: the delete waits, as " + why);
  turn.out.effects.emplace_back(effect::LongWait());
  observe_later(turn, std::move(stage));
}

void remove_pod(Turn& turn, WindingUp stage, const std::string& text) {
  turn.tell(text);
  stage.is_removing = true;
  turn.go(std::move(stage), call::Remove());
}

bool holds_nothing(const JobTpu& tpu) {
  return tpu.is_made && !tpu.has_run;
}

/// Why a TPU that is alive must stay; empty if it need not.
std::string reason_to_keep(const Turn& turn, const WindingUp& stage, const PodState& pod) {
  const JobTpu& tpu = turn.progress.tpu;
  if (!pod.protection.empty()) return pod.protection;
  if (!pod.is_ours) return "tpu-config did not make it";
  if (pod.is_dying || pod.lacks_node) return "";
  const bool is_another =
      tpu.id.empty() ? !tpu.is_made && turn.progress.attempt > 0 : !pod.id.empty() && pod.id != tpu.id;
  return is_another ? "it is not the one that the job ran on" : stage.unsaved;
}

void on_alive(Turn& turn, WindingUp stage, const event::Observed& seen) {
  const PodState& pod = seen.pod;
  JobTpu& tpu = turn.progress.tpu;
  const Cleanup cleanup = cleanup_of(turn, stage);
  const bool is_doomed = pod.is_dying || pod.lacks_node;
  const bool is_back = tpu.is_written_off() && pod.id == tpu.id && !is_doomed;
  if (is_back && (pod.bad_health.empty() || cleanup.is_by_hand)) return take_tpu_back(turn, std::move(stage));
  if (is_back) stage.is_halted = turn.progress.run.id.empty();
  if (!cleanup.deletes)
    return finish(turn, stage, Ended::Tpu::left, pod.phase == PodState::Phase::ready ? "" : pod.text);
  if (const std::string why = reason_to_keep(turn, stage, pod); !why.empty())
    return finish(turn, stage, Ended::Tpu::left, why);
  const bool is_doubted = pod.lacks_node || !pod.bad_health.empty();
  if (!pod.lacks_node) turn.has_lasted(is_doubted, tpu.doubted_since, kUnhealthyPatience);
  if (!turn.has_lasted(pod.lacks_node, tpu.hollow_since, kNoNodePatience) && pod.lacks_node)
    return observe_later(turn, std::move(stage));
  if (!is_doomed && !is_back && !seen.neighbours.empty())
    return put_off(turn, std::move(stage), "it has another job: " + join(seen.neighbours, ", "));
  if (is_doomed || (pod.phase == PodState::Phase::coming && !is_doubted && tpu.id.empty() && tpu.is_made))
    return remove_pod(turn, std::move(stage), "--delete_after: " + pod.text + "; deleting it");
  if (pod.phase == PodState::Phase::coming && !is_doubted) return put_off(turn, std::move(stage), pod.text);
  // Only after a fresh look, since the silence may have been that of a TPU that has died.
  if (!is_doubted && stage.failures >= (tpu.has_run ? kMostInspectionsAfterRun : kMostInspections))
    return finish(turn, stage, Ended::Tpu::left, kNotInspected);
  const bool warns = stage.warned == 0;
  turn.go(std::move(stage), call::Inspect{warns});
}

void on_observed_for_removal(Turn& turn, WindingUp stage, const event::Observed& seen) {
  using enum PodState::Phase;
  const PodState& pod = seen.pod;
  const Cleanup cleanup = cleanup_of(turn, stage);
  const bool may_withdraw = pod.is_ours && turn.rules.cloud.may_create && seen.neighbours.empty();
  turn.progress.needs.clear();
  if ((pod.phase == absent || pod.phase == leaving) && !stage.is_removing && owes_recall(turn, stage))
    return leave_workers(turn, std::move(stage), "");
  const bool is_our_doing = stage.is_removing || turn.progress.tpu.has_deleted_itself;
  switch (pod.phase) {
    case unknown: {
      const bool has_tpu = turn.progress.tpu.is_made || !turn.progress.tpu.id.empty();
      const bool is_owed = cleanup.deletes || (turn.progress.tpu.is_made && turn.progress.tpu.id.empty());
      if (!has_tpu || !is_owed || cleanup.is_by_hand || !turn.rules.cloud.has_job)
        return finish(turn, stage, has_tpu || stage.was_left ? Ended::Tpu::unknown : Ended::Tpu::none,
                      pod.text);
      tell_of_cloud_error(turn, pod.text, pod.is_final);
      return observe_later(turn, std::move(stage));
    }
    case absent:
      return finish(turn, stage,
                    is_our_doing                   ? Ended::Tpu::deleted
                    : turn.progress.tpu.id.empty() ? Ended::Tpu::none
                                                   : Ended::Tpu::gone);
    case leaving:
      if (cleanup.deletes) return observe_later(turn, std::move(stage));
      return finish(turn, stage, is_our_doing ? Ended::Tpu::deleted : Ended::Tpu::gone);
    case stopped:
      return finish(turn, stage, Ended::Tpu::left_dead, pod.text + ", as someone stopped it");
    case queued:
    case expired:
    case failed:
      if (may_withdraw) return remove_pod(turn, std::move(stage), "withdrawing our request, as " + pod.text);
      if (pod.phase == queued) return finish(turn, stage, Ended::Tpu::left, pod.text);
      [[fallthrough]];
    case dead:
      if (!cleanup.deletes || !pod.is_ours || !pod.protection.empty())
        return finish(turn, stage, Ended::Tpu::left_dead, pod.text);
      return remove_pod(turn, std::move(stage), "--delete_after: " + pod.text + "; deleting it");
    case ready:
    case coming:
      return on_alive(turn, std::move(stage), seen);
  }
}

void on_inspected(Turn& turn, WindingUp stage, const event::Inspected& others) {
  if (!stage.is_removing) stage.failures = 0;
  turn.progress.tpu.drop_doubts();
  if (others.is_stopped) return cut_short(turn, std::move(stage));
  if (turn.progress.tpu.is_written_off()) return take_tpu_back(turn, std::move(stage));
  if (!others.successor.empty() && stage.linger_until != 0)
    return finish(turn, stage, Ended::Tpu::handed_over, others.successor);
  if (!others.user.empty()) return put_off(turn, std::move(stage), others.user);
  if (!others.unfetched.empty())
    return finish(turn, stage, Ended::Tpu::left,
                  "the results of " + others.unfetched + " have not been fetched");
  if (others.shells > 0) {
    if (stage.warned == 0) stage.warned = turn.now;
    if (turn.since(stage.warned) < kShellWarning)
      return put_off(turn, std::move(stage), "someone is in a shell there, and has been given five minutes");
  }
  if (!others.leftovers.empty())
    turn.say("--delete_after: the job left these processes running, which end with the TPU: " +
             join(others.leftovers, ", "));
  remove_pod(turn, std::move(stage), "--delete_after: deleting the TPU");
}

void on_removal_refused(Turn& turn, WindingUp stage, const Refusal& refusal) {
  const bool must_wait = cleanup_of(turn, stage).deletes && refusal.kind != Refusal::Kind::fatal;
  if (!must_wait && ++stage.failures >= kMostRemovals) {
    finish(turn, stage, Ended::Tpu::left, replace_all(refusal.text, "\n", "; "));
    std::get<Ended>(turn.out.state.stage).has_failed_to_delete = true;
    return;
  }
  tell_of_cloud_error(turn, refusal.text, refusal.kind == Refusal::Kind::login);
  observe_later(turn, std::move(stage));
}

}  // namespace

Cleanup cleanup_of(const Turn& turn, const WindingUp& stage) {
  return cleanup_for(stage.is_cut_short ? JobEnd::Kind::stopped : stage.end.kind, turn.rules.delete_after);
}

void finish(Turn& turn, const WindingUp& stage, Ended::Tpu tpu, const std::string& why) {
  turn.progress.doing.clear();
  turn.progress.needs.clear();
  turn.notify(effect::Notify::Kind::end);
  const bool is_halted = stage.is_halted || tpu == Ended::Tpu::deleted || tpu == Ended::Tpu::gone;
  turn.go(Ended{.end = stage.end, .tpu = tpu, .why = why, .is_halted = is_halted, .at = turn.now}, {});
}

void begin_removal(Turn& turn, WindingUp stage, Duration pause) {
  const JobTpu& tpu = turn.progress.tpu;
  if (!turn.rules.has_cloud()) return finish(turn, stage, Ended::Tpu::none);
  if (stage.end.kind == JobEnd::Kind::deleted) return finish(turn, stage, Ended::Tpu::unknown);
  // Its workers have just answered, or nothing depends on knowing more.
  const bool is_known = !tpu.id.empty() && !tpu.is_gone && !stage.is_removing;
  if (is_known && !cleanup_of(turn, stage).deletes) return finish(turn, stage, Ended::Tpu::left);
  stage.task = WindingUp::Task::remove;
  stage.failures = 0;
  stage.pause.reset();
  turn.go(std::move(stage), call::Observe(), pause);
}

void handle_removal(Turn& turn, WindingUp stage, const Event& event) {
  if (const auto* seen = std::get_if<event::Observed>(&event))
    return on_observed_for_removal(turn, std::move(stage), *seen);
  if (const auto* others = std::get_if<event::Inspected>(&event))
    return on_inspected(turn, std::move(stage), *others);
  if (const auto* answer = std::get_if<event::Ordered>(&event)) {
    if (answer->refusal) return on_removal_refused(turn, std::move(stage), *answer->refusal);
    return finish(turn, stage, Ended::Tpu::deleted);
  }
  const JobTpu& tpu = turn.progress.tpu;
  if (holds_nothing(tpu))
    return remove_pod(turn, std::move(stage), "--delete_after: the TPU never ran the job; deleting it");
  if (tpu.doubted_since != 0 && (tpu.is_written_off() || turn.since(tpu.doubted_since) >= kUnhealthyPatience))
    return remove_pod(turn, std::move(stage),
                      "--delete_after: the TPU is unhealthy and out of reach; deleting it");
  if (tpu.doubted_since == 0) ++stage.failures;
  put_off(turn, std::move(stage), kNotInspected);
}

}  // namespace tpu
