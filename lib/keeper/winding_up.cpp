// What follows a job's end on its workers: halting what is left, copying the logs, fetching and lingering.

#include <fmt/format.h>

#include "keeper/turn.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;
using Task = WindingUp::Task;

}  // namespace

void go_to(Turn& turn, WindingUp stage, Task task) {
  stage.task = task;
  stage.failures = 0;
  stage.pause.reset();
  turn.progress.needs.clear();
  do_task(turn, std::move(stage));
}

bool has_results(const Turn& turn, const WindingUp& stage) {
  // A launch whose answer was lost is not counted as an attempt yet.
  const bool may_have_run = turn.progress.attempt > 0 || turn.progress.tpu.has_run;
  return turn.rules.has_fetch && may_have_run && cleanup_of(turn, stage).fetches;
}

bool owes_fetch(const Turn& turn, const WindingUp& stage) {
  return has_results(turn, stage) && turn.progress.results.status == Results::Status::pending;
}

void leave_workers(Turn& turn, WindingUp stage, const std::string& trouble) {
  Progress& progress = turn.progress;
  JobTpu& tpu = progress.tpu;
  if (trouble.empty()) tpu.is_gone = true;
  const std::string& copied = progress.results.whole_run;
  if (owes_fetch(turn, stage) && tpu.is_gone && !copied.empty() && copied == progress.run.id)
    progress.results.status = Results::Status::fetched;
  if (owes_recall(turn, stage)) {
    stage.failures = 0;
    return recall(turn, stage, owes_fetch(turn, stage));
  }
  if (owes_fetch(turn, stage)) {
    progress.results = {tpu.is_gone ? Results::Status::lost : Results::Status::out_of_reach,
                        tpu.is_gone ? "the TPU was gone by then" : trouble, progress.results.fetched_at};
  }
  if (tpu.is_gone) {
    stage.is_halted = true;
    stage.unsaved.clear();
    return begin_removal(turn, std::move(stage));
  }
  const bool is_copied = stage.is_saved || stage.task > (turn.rules.keeps_copy ? Task::fetch : Task::save);
  if (!is_copied && (tpu.has_run || !tpu.is_made)) stage.unsaved = "its workers do not answer";
  go_to(turn, std::move(stage), Task::linger);
}

void note_results(Turn& turn, WindingUp& stage, const event::Fetched& fetched) {
  Results& results = turn.progress.results;
  if (!fetched.problem.empty()) {
    results = {Results::Status::incomplete, fetched.problem, results.fetched_at};
  } else if (!fetched.missing.empty() && stage.end.kind == JobEnd::Kind::succeeded) {
    results = {Results::Status::absent, "no worker has " + fetched.missing, results.fetched_at};
  } else {
    results = {Results::Status::fetched, fetched.missing.empty() ? "" : "no worker had " + fetched.missing,
               fetched.has_any ? turn.now : results.fetched_at};
  }
  if (results.status != Results::Status::fetched) stage.unsaved = "--fetch has not succeeded";
}

void do_task(Turn& turn, WindingUp stage, Duration pause) {
  Progress& progress = turn.progress;
  const Cleanup cleanup = cleanup_of(turn, stage);
  const bool is_there = !turn.rules.has_cloud() || (!progress.tpu.id.empty() && !progress.tpu.is_gone);
  if (!is_there) return leave_workers(turn, std::move(stage), "");
  if (stage.end.kind == JobEnd::Kind::deleted) return begin_removal(turn, std::move(stage));
  if (progress.run.id.empty()) stage.task = std::max(stage.task, Task::linger);

  switch (stage.task) {
    case Task::halt:
      if (stage.is_halted) return go_to(turn, std::move(stage), Task::copy_logs);
      progress.doing = "stopping its run";
      return turn.go(std::move(stage), call::Halt{.is_by_hand = cleanup.is_by_hand}, pause);
    case Task::copy_logs:
      if (!cleanup.deletes && !cleanup.halts) return go_to(turn, std::move(stage), Task::fetch);
      progress.doing = "copying its logs";
      return turn.go(std::move(stage), call::CopyLogs(), pause);
    case Task::fetch:
      if (!owes_fetch(turn, stage) || !turn.rules.keeps_copy)
        return go_to(turn, std::move(stage), Task::save);
      progress.doing = "fetching its results";
      return turn.go(std::move(stage), call::Fetch(), pause);
    case Task::save: {
      // Such a job has written nothing, and it may be the bucket that has refused it.
      const bool was_refused = stage.end.kind == JobEnd::Kind::bad_input && progress.attempt == 0;
      if (!turn.rules.has_bucket || cleanup.is_by_hand || was_refused)
        return go_to(turn, std::move(stage), Task::mark);
      progress.doing = "copying to the bucket";
      const call::Save save{has_results(turn, stage)};
      return turn.go(std::move(stage), save, pause);
    }
    case Task::mark: {
      progress.doing = "winding up";
      const bool is_typo = progress.results.status == Results::Status::absent;
      const call::Mark mark{.is_saved = progress.results.status == Results::Status::fetched ||
                                        (stage.is_saved && stage.unsaved.empty() && turn.rules.has_fetch),
                            .may_delete_itself = turn.rules.has_bucket && cleanup.deletes && !is_typo};
      return turn.go(std::move(stage), mark, pause);
    }
    case Task::linger:
      if (!cleanup.lingers || !stage.unsaved.empty() || turn.rules.linger == Duration::zero())
        return begin_removal(turn, std::move(stage));
      if (stage.linger_until == 0) {
        stage.linger_until = turn.now + turn.rules.linger.count();
        turn.say(
            fmt::format("--linger: the TPU is deleted in {}, unless a new launch takes it over; to keep it: "
                        "tpu-config stop {}",
                        format_duration(turn.rules.linger), turn.rules.name));
      }
      if (turn.now >= stage.linger_until) return begin_removal(turn, std::move(stage));
      progress.doing = "lingering";
      turn.out.effects.emplace_back(effect::LongWait());
      pause = std::min(pause, Duration(stage.linger_until - turn.now));
      return turn.go(std::move(stage), call::Inspect(), pause);
    case Task::remove:
      return begin_removal(turn, std::move(stage));
  }
}

namespace {

void try_task_again(Turn& turn, WindingUp stage, const std::string& trouble, bool is_counted = true) {
  const JobTpu& tpu = turn.progress.tpu;
  const Cleanup cleanup = cleanup_of(turn, stage);
  const bool is_owed = owes_fetch(turn, stage) || (cleanup.deletes && (tpu.has_run || !tpu.is_made));
  if (stage.task != Task::linger && (!is_owed || (is_counted && ++stage.failures >= kMostSilentRounds)))
    return leave_workers(turn, std::move(stage), trouble);
  turn.say(trouble + "; trying on");
  const Duration pause = stage.pause.next();
  do_task(turn, std::move(stage), pause);
}

void on_observed_while_saving(Turn& turn, WindingUp stage, const event::Observed& seen) {
  using enum PodState::Phase;
  const PodState& pod = seen.pod;
  if (pod.phase == unknown && !cleanup_of(turn, stage).is_by_hand) {
    tell_of_cloud_error(turn, pod.text, pod.is_final);
    const Duration pause = stage.pause.next();
    return do_task(turn, std::move(stage), pause);
  }
  JobTpu& tpu = turn.progress.tpu;
  const bool is_hollow = turn.has_lasted(pod.lacks_node, tpu.hollow_since, kNoNodePatience);
  const bool is_same = pod.lacks_node ? !is_hollow : !pod.is_dying && (pod.id.empty() || pod.id == tpu.id);
  const bool is_alive = pod.phase == unknown || ((pod.phase == ready || pod.phase == coming) && is_same);
  tpu.is_taken = was_taken(tpu, seen);
  // A sweep takes such a TPU for preempted and replaces it, so there is nothing to wait for.
  const bool may_give_up = turn.rules.role != JobRole::job && !stage.is_by_hand() && stage.unsaved.empty();
  const bool is_doubted = may_give_up && !pod.bad_health.empty();
  const bool is_given_up = may_give_up && turn.has_lasted(is_doubted, tpu.doubted_since, kUnhealthyPatience);
  if (!is_alive || is_given_up) return leave_workers(turn, std::move(stage), "");
  tpu.is_gone = false;
  // The doubt begins anew with each keeper, so the rounds could run out first.
  try_task_again(turn, std::move(stage), pod.text + "; its workers do not answer",
                 /*is_counted=*/!is_doubted);
}

void on_logs_copied(Turn& turn, WindingUp stage, const event::Followed& copied) {
  using enum RunEnd::Verdict;
  const JobRun& run = turn.progress.run;
  // This computer may have slept through the job's end and the deadline both.
  const bool ended_in_time = stage.end.kind == JobEnd::Kind::deadline && run.is_under_way() &&
                             !run.is_setup &&
                             (copied.end.verdict == succeeded || copied.end.verdict == failed);
  if (ended_in_time && !stage.is_cut_short) {
    turn.progress.attempt = run.attempt;
    return settle(turn, copied.end);
  }
  if (copied.problem.empty() || !cleanup_of(turn, stage).deletes)
    return go_to(turn, std::move(stage), Task::fetch);
  if (turn.rules.has_bucket || ++stage.failures >= kMostSilentRounds) {
    stage.unsaved = "the job's logs are not all in the history";
    return go_to(turn, std::move(stage), Task::fetch);
  }
  turn.progress.needs = "its logs cannot be stored on this computer, so its TPU stays: " + copied.problem;
  if (stage.failures == 1) turn.say(turn.progress.needs + "; trying on");
  const Duration pause = stage.pause.next();
  do_task(turn, std::move(stage), pause);
}

void on_fetched(Turn& turn, WindingUp stage, const event::Fetched& fetched) {
  if (stage.task == Task::save) return on_saved(turn, std::move(stage), fetched);
  if (!fetched.problem.empty() && ++stage.failures < kMostFetchTries) {
    const Duration pause = stage.pause.next();
    return do_task(turn, std::move(stage), pause);
  }
  note_results(turn, stage, fetched);
  go_to(turn, std::move(stage), Task::save);
}

}  // namespace

void wind_up(Turn& turn, JobEnd::Kind kind, const std::string& reason, const Strings& detail) {
  const JobRun& run = turn.progress.run;
  WindingUp stage{.end = {kind, reason, detail, turn.now}};
  stage.is_halted = run.id.empty() || !cleanup_for(kind, turn.rules.delete_after).halts;
  if (run.is_under_way())
    turn.out.effects.emplace_back(
        effect::Record{run.id, kind == JobEnd::Kind::deadline ? "--deadline" : reason});
  turn.progress.needs.clear();
  do_task(turn, std::move(stage));
}

void resume(Turn& turn, WindingUp stage) {
  if (stage.task == Task::remove) return begin_removal(turn, std::move(stage));
  do_task(turn, std::move(stage));
}

void take_tpu_back(Turn& turn, WindingUp stage) {
  Progress& progress = turn.progress;
  progress.tpu.is_gone = false;
  if (progress.results.status == Results::Status::lost)
    progress.results = {.fetched_at = progress.results.fetched_at};
  stage.is_halted = progress.run.id.empty();
  stage.has_recalled = false;
  go_to(turn, std::move(stage), Task::halt);
}

void cut_short(Turn& turn, WindingUp stage) {
  if (owes_fetch(turn, stage))
    turn.progress.results = {Results::Status::stopped, "it was stopped first",
                             turn.progress.results.fetched_at};
  stage.is_cut_short = true;
  // A pod that could delete itself must be told.
  if (stage.task > Task::mark && !turn.rules.pod_may_delete_itself())
    return begin_removal(turn, std::move(stage));
  const Task task = stage.is_halted ? Task::mark : Task::halt;
  go_to(turn, std::move(stage), task);
}

void handle(Turn& turn, WindingUp stage, const Event& event) {
  if (const auto* recalled = std::get_if<event::Recalled>(&event))
    return on_recalled(turn, std::move(stage), *recalled);
  if (stage.task == Task::remove) return handle_removal(turn, std::move(stage), event);
  if (const auto* seen = std::get_if<event::Observed>(&event))
    return on_observed_while_saving(turn, std::move(stage), *seen);
  if (const auto* copied = std::get_if<event::Followed>(&event))
    return on_logs_copied(turn, std::move(stage), *copied);
  if (const auto* fetched = std::get_if<event::Fetched>(&event))
    return on_fetched(turn, std::move(stage), *fetched);
  if (const auto* others = std::get_if<event::Inspected>(&event)) {
    if (others->is_stopped) return cut_short(turn, std::move(stage));
    if (!others->successor.empty()) return finish(turn, stage, Ended::Tpu::handed_over, others->successor);
    return do_task(turn, std::move(stage), 3s);
  }
  if (std::holds_alternative<event::Done>(event)) {
    stage.is_halted = true;
    const Task task = stage.task == Task::halt ? Task::copy_logs : Task::linger;
    return go_to(turn, std::move(stage), task);
  }
  if (turn.rules.has_cloud()) return turn.go(std::move(stage), call::Observe());
  try_task_again(turn, std::move(stage), trouble_in(event));
}

}  // namespace tpu
