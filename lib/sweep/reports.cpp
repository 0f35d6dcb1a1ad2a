// What the state of a task's keeper means for its point and its lane.

#include <fmt/format.h>

#include <utility>

#include "config/specs.h"
#include "sweep/sweep_turn.h"

namespace tpu {
namespace {

using EndKind = JobEnd::Kind;

constexpr int kMostFalseStarts = 3;

std::string first_line_of(const JobEnd& end) {
  return end.detail.empty() ? cut(end.reason, '\n').first : end.detail.front();
}

void release_points(SweepTurn& turn, int lane) {
  turn.lane(lane).stray = {};
  for (size_t i = 0; i < turn.state.points.size(); ++i) {
    const PointState& point = turn.state.points[i];
    if (point.is_held && point.lane == lane) turn.point(static_cast<int>(i)).is_held = false;
  }
}

void retire_lane(SweepTurn& turn, int index, const JobEnd& end) {
  Lane& lane = turn.lane(index);
  if (lane.problem) return;
  lane.problem = end;
  lane.problem->at = turn.now;
  if (!lane.name.empty()) turn.say(fmt::format("{} takes no more points: {}", lane.name, first_line_of(end)));
}

/// A task that we did not stop was stopped from another computer, and that means all of the sweep.
void on_ended_from_outside(SweepTurn& turn, const JobEnd& end) {
  end_sweep_by_hand(turn, end.kind, end.kind == EndKind::turned_away ? end.reason : "");
}

/// A run that has been judged is over, and so is the last try's, which a task starts with.
bool may_be_live(const KeeperState& task) {
  const Progress& progress = task.progress;
  return !task.in<Ended>()->is_halted && !progress.has_left_tpu && progress.run.fate != JobRun::Fate::ended;
}

void on_opening(SweepTurn& turn, int index, const sweep_event::Reported& report) {
  const KeeperState& task = report.state;
  const JobTpu& tpu = task.progress.tpu;
  const auto* ended = task.in<Ended>();
  if (report.is_waiting && !turn.state.lanes[index].is_stalled) turn.lane(index).is_stalled = true;
  if (const JobTpu& known = turn.state.lanes[index].tpu; tpu.id != known.id || tpu.is_made != known.is_made) {
    Lane& lane = turn.lane(index);
    // Whatever was on the last one has gone with it.
    if (tpu.id != known.id) {
      lane.unsaved.clear();
      lane.has_failure = false;
      lane.false_starts = 0;
      release_points(turn, index);
    }
    lane.tpu = tpu;
  }
  if (ended == nullptr) return;

  Lane& lane = turn.lane(index);
  const JobEnd& end = ended->end;
  const bool was_cancelled = std::exchange(lane.is_cancelled, false);
  lane.tpu = tpu;
  lane.stage = Lane::Stage::doubtful;
  if (end.kind == EndKind::succeeded) {
    // A stop that came too late may still have told the workers.
    if (!was_cancelled && !tpu.is_gone) lane.stage = Lane::Stage::ready;
    lane.has_opened = true;
    return release_points(turn, index);
  }
  const JobRun& run = task.progress.run;
  if (ended->tpu == Ended::Tpu::gone || ended->tpu == Ended::Tpu::left_dead) {
    release_points(turn, index);
  } else if (run.is_setup && run.fate != JobRun::Fate::set_up && may_be_live(task)) {
    release_points(turn, index);  // Their runs were halted before the setup began.
    lane.stray = run;
    lane.stray_point = kNone;
  }
  if (end.is_by_hand() && !was_cancelled) on_ended_from_outside(turn, end);
  if (!end.is_by_hand() && end.kind != EndKind::deadline) retire_lane(turn, index, end);
}

void on_closing(SweepTurn& turn, int index, const KeeperState& task) {
  const auto* ended = task.in<Ended>();
  if (ended == nullptr) return;
  Lane& lane = turn.lane(index);
  const bool is_needed_again = std::exchange(lane.is_cancelled, false) && !turn.state.by_hand;
  lane.stage = is_needed_again ? Lane::Stage::doubtful : Lane::Stage::shut;
  lane.closed = *ended;
  if (!is_needed_again) lane.was_left = false;
  lane.tpu = task.progress.tpu;
  if (ended->tpu == Ended::Tpu::deleted) lane.tpu.is_gone = true;
  if (ended->is_halted) release_points(turn, index);
}

void leave_lane(SweepTurn& turn, int index, const KeeperState& task) {
  PointState& point = turn.point(index);
  if (point.stage != PointState::Stage::running) return;
  point.stage = PointState::Stage::finishing;
  Lane& lane = turn.lane(point.lane);
  lane.point = kNone;
  lane.tpu.has_run = lane.tpu.has_run || task.progress.tpu.has_run;
  if (point.run.fate != JobRun::Fate::started) return;
  const auto* settling = task.in<Settling>();
  const UnixMs ended = task.end() != nullptr
                           ? task.end()->at
                           : turn.now - (settling != nullptr ? settling->end.ago.count() : 0);
  point.elapsed = std::max(Duration(ended - point.run.began), Duration::zero());
}

/// What the end of a point's task says of the TPU that it had.
void judge_lane(SweepTurn& turn, int point, const KeeperState& task, bool has_started) {
  const int index = turn.state.points[point].lane;
  const Ended& ended = *task.in<Ended>();
  const Progress& progress = task.progress;
  const Results::Status results = progress.results.status;
  if (progress.tpu.id != turn.state.lanes[index].tpu.id) return;
  Lane& lane = turn.lane(index);
  const EndKind kind = ended.end.kind;
  const bool is_lost =
      kind == EndKind::worker_lost || kind == EndKind::pod_lost || kind == EndKind::not_reached;
  const bool is_sound =
      !is_lost && !progress.tpu.is_gone && progress.has_left_tpu && results != Results::Status::out_of_reach;
  // A point that is running there finds out for itself.
  if (!is_sound && lane.stage == Lane::Stage::ready && lane.point == kNone)
    lane.stage = Lane::Stage::doubtful;
  if (!lane.has_task()) lane.tpu.is_gone = lane.tpu.is_gone || progress.tpu.is_gone;
  if (may_be_live(task)) {
    lane.stray = progress.run;
    lane.stray_point = point;
  }
  if (progress.tpu.is_taken) {
    // The point may have had an end of its own before that.
    const JobEnd taken{EndKind::pod_lost, "someone stopped or deleted its TPU, so that is not made again"};
    retire_lane(turn, index, kind == EndKind::pod_lost ? ended.end : taken);
  }
  if (has_started) lane.false_starts = 0;
  if (!has_started && is_lost && !progress.tpu.is_gone && ++lane.false_starts >= kMostFalseStarts)
    retire_lane(turn, index, ended.end);
  const bool is_unfetched = results == Results::Status::absent || results == Results::Status::incomplete ||
                            results == Results::Status::out_of_reach;
  if (is_unfetched || !progress.bucket_problem.empty())
    lane.unsaved = "the results of a point have not been saved";
}

/// Counts a restart or a retry. False if none is left.
bool try_point_again(SweepTurn& turn, int index, effect::Notify::Kind kind, const std::string& reason) {
  PointState& point = turn.point(index);
  const bool is_retry = kind == effect::Notify::Kind::failure;
  int& used = is_retry ? point.retries : point.restarts;
  const int allowed = is_retry ? turn.rules.retries : turn.rules.restarts;
  turn.out.notices.push_back({kind, index, reason});
  if (used >= allowed) return false;
  if (is_retry)
    point.not_before = turn.now + Backoff{.most = std::chrono::seconds(64), .tries = used}.next().count();
  ++used;
  turn.say(fmt::format("point {}: {}; {} {}{}", point.name, reason, is_retry ? "retry" : "restart", used,
                       allowed == kUnlimited ? "" : fmt::format(" of {}", allowed)));
  return true;
}

void fail_point(SweepTurn& turn, int index, const KeeperState& task, const std::string& reason) {
  const int lane = turn.state.points[index].lane;
  if (task.progress.tpu.id == turn.state.lanes[lane].tpu.id) turn.lane(lane).has_failure = true;
  conclude_point(turn, index, PointState::Stage::failed, reason);
}

void on_point_lost(SweepTurn& turn, int index, const std::string& reason, bool is_counted) {
  PointState& point = turn.point(index);
  point.omen = PointState::Omen::none;
  point.reason = reason;
  if (is_counted && !try_point_again(turn, index, effect::Notify::Kind::preemption, reason))
    conclude_point(turn, index, PointState::Stage::lost, reason);
}

/// It has succeeded only once its results have arrived.
void on_run_succeeded(SweepTurn& turn, int index, const KeeperState& task, bool is_counted) {
  const Results& results = task.progress.results;
  const std::string problem = cut(results.problem, '\n').first;
  switch (results.status) {
    case Results::Status::pending:
    case Results::Status::fetched:
      if (task.progress.bucket_problem.empty())
        return conclude_point(turn, index, PointState::Stage::succeeded, "");
      return fail_point(turn, index, task, cut(task.progress.bucket_problem, '\n').first);
    case Results::Status::lost:
      return on_point_lost(turn, index, "its results were lost with the TPU", is_counted);
    case Results::Status::stopped:
      return conclude_point(turn, index, PointState::Stage::stopped, "its results were not fetched");
    case Results::Status::absent:
    case Results::Status::incomplete:
    case Results::Status::out_of_reach:
      return fail_point(turn, index, task, "--fetch: " + problem);
  }
}

void on_point_ended(SweepTurn& turn, int index, const KeeperState& task, bool has_started) {
  PointState& point = turn.point(index);
  const JobEnd& end = *task.end();
  const std::string reason = first_line_of(end);
  const bool was_stopping = std::exchange(point.is_stopping, false);
  const bool is_counted = !std::exchange(point.is_forgiven, false) && has_started && !was_stopping;
  point.stage = PointState::Stage::waiting;
  point.reason = reason;
  point.is_held = may_be_live(task);
  switch (end.kind) {
    case EndKind::succeeded:
      on_run_succeeded(turn, index, task, is_counted);
      break;
    case EndKind::failed:
    case EndKind::timed_out:
    case EndKind::bad_input:
      point.omen = PointState::Omen::bad;
      if (end.kind != EndKind::failed && !contains(end.reason, "--stall_timeout")) {
        turn.out.notices.push_back({effect::Notify::Kind::failure, index, reason});
      } else if (!was_stopping && try_point_again(turn, index, effect::Notify::Kind::failure, reason)) {
        break;
      }
      fail_point(turn, index, task, reason);
      break;
    case EndKind::worker_lost:
    case EndKind::pod_lost:
    case EndKind::not_reached:
      on_point_lost(turn, index, reason, is_counted);
      break;
    case EndKind::deadline:
      if (turn.is_past_deadline()) conclude_point(turn, index, PointState::Stage::stopped, reason);
      break;
    case EndKind::turned_away:
      on_ended_from_outside(turn, end);
      break;
    case EndKind::stopped:
    case EndKind::replaced:
    case EndKind::deleted:
      if (!was_stopping) on_ended_from_outside(turn, end);
      conclude_point(turn, index, PointState::Stage::stopped, "");
      break;
  }
  if (was_stopping && point.stage == PointState::Stage::waiting)
    conclude_point(turn, index, PointState::Stage::stopped, "");
  if (std::exchange(point.runs_again, false) && point.stage != PointState::Stage::succeeded)
    renew_point(point);
}

PointState::Omen omen_of(const KeeperState& task) {
  const auto* settling = task.in<Settling>();
  const bool is_good = settling != nullptr ? settling->end.verdict == RunEnd::Verdict::succeeded
                                           : task.end() != nullptr && task.end()->kind == EndKind::succeeded;
  return is_good ? PointState::Omen::good : PointState::Omen::bad;
}

/// It may be that of a launch which was given up with its TPU, and which has come back with it.
bool tells_of_start(const Progress& task, const PointState& point) {
  return task.attempt > std::ssize(point.attempts) ||
         (task.attempt == task.run.attempt && task.run.id != point.run.id);
}

void on_point(SweepTurn& turn, int index, const sweep_event::Reported& report) {
  const KeeperState& task = report.state;
  const Progress& progress = task.progress;
  if (tells_of_start(progress, turn.state.points[index])) {
    PointState& point = turn.point(index);
    point.attempts.resize(progress.attempt, {point.lane, progress.run.id});
    point.run = progress.run;
    point.run.fate = JobRun::Fate::started;
    point.elapsed = {};
    point.reason.clear();
    point.last_line.clear();
    turn.out.notices.push_back({effect::Notify::Kind::start, index});
  }
  const bool has_ended = task.in<Ended>() != nullptr;
  const bool has_left = progress.has_left_tpu && (task.in<Settling>() != nullptr || task.end() != nullptr);
  if (!has_ended && (!has_left || turn.state.points[index].stage != PointState::Stage::running)) return;
  leave_lane(turn, index, task);
  PointState& point = turn.point(index);
  if (!report.last_line.empty()) point.last_line = report.last_line;
  if (has_left) point.omen = omen_of(task);
  if (!has_ended) return;

  // A launch that went with its TPU costs no restart, but it may have started, so its number is spent.
  if (progress.run.fate == JobRun::Fate::written_off)
    point.attempts.resize(progress.run.attempt, {point.lane, progress.run.id});
  const bool has_started = std::exchange(point.run.fate, JobRun::Fate::ended) == JobRun::Fate::started;
  judge_lane(turn, index, task, has_started);
  on_point_ended(turn, index, task, has_started);
}

}  // namespace

void take_report(SweepTurn& turn, const sweep_event::Reported& report) {
  for (int i = 0; i < std::ssize(turn.state.lanes); ++i) {
    const Lane& lane = turn.state.lanes[i];
    if (!lane.has_task() || lane.task != report.task) continue;
    return lane.stage == Lane::Stage::opening ? on_opening(turn, i, report)
                                              : on_closing(turn, i, report.state);
  }
  for (int i = 0; i < std::ssize(turn.state.points); ++i) {
    if (turn.state.points[i].has_task() && turn.state.points[i].task == report.task)
      return on_point(turn, i, report);
  }
}

}  // namespace tpu
