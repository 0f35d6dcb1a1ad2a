#include "sweep/tasks.h"

#include <fmt/format.h>

#include "config/values.h"

namespace tpu {
namespace {

std::string job_id_of_task(const Job& sweep, const SweepState& state, const SweepTask& task) {
  return task.kind == SweepTask::Kind::point ? job_id_of_point(sweep, state, task.point)
                                             : fmt::format("{}-t{}", sweep.id, task.number);
}

/// The sweep counts a point's restarts and retries, since the next try may be on another TPU.
void make_point_job(Job& job, const Point& point) {
  job.role = JobRole::point;
  job.name = job.steps.spec.name = fmt::format("{}@{}", job.name, point.name);
  job.setup.reset();
  job.steps.spec.fail_fast = job.steps.spec.fail_fast || job.keep.relaunches();
  for (const auto& [name, value] : point.values) job.steps.environment[name] = value;
  job.steps.environment["TPU_CONFIG_POINT"] = point.name;
  job.keep.create = false;
  job.keep.restarts = job.keep.retries = std::nullopt;
  job.target.wait = {};
  for (std::string& value : job.keep.fetch) value = (fs::path(value) / point.name).string();
  if (!job.log_dir.empty()) job.log_dir = (fs::path(job.log_dir) / point.name).string();
  if (!job.home.empty()) job.home += "/" + point.name;
}

/// The end that --delete_after and --linger judge a lane by.
JobEnd end_of_lane(const SweepState& state, const Lane& lane, UnixMs now) {
  using enum JobEnd::Kind;
  if (state.by_hand) return {*state.by_hand, "", {}, now};
  if (lane.problem) return {lane.problem->kind, lane.problem->reason, {}, now};
  if (state.end && state.end->kind == deadline) return {deadline, "", {}, now};
  return {lane.has_failure ? failed : succeeded, "", {}, now};
}

}  // namespace

std::vector<SweepTask> tasks_of(const SweepState& state) {
  using Kind = SweepTask::Kind;
  const bool is_deleted = state.by_hand == JobEnd::Kind::deleted;
  const auto end_if = [&](bool is_asked) {
    return is_asked ? std::optional(is_deleted ? JobEnd::Kind::deleted : JobEnd::Kind::stopped)
                    : std::nullopt;
  };
  std::vector<SweepTask> tasks;
  for (int i = 0; i < std::ssize(state.lanes); ++i) {
    const Lane& lane = state.lanes[i];
    if (!lane.has_task()) continue;
    tasks.push_back({lane.task, lane.stage == Lane::Stage::opening ? Kind::opening : Kind::closing, i, kNone,
                     end_if(lane.is_cancelled)});
  }
  for (int i = 0; i < std::ssize(state.points); ++i) {
    const PointState& point = state.points[i];
    if (point.has_task())
      tasks.push_back({point.task, Kind::point, point.lane, i, end_if(point.is_stopping)});
  }
  std::ranges::sort(tasks, {}, &SweepTask::number);
  return tasks;
}

SweepRules sweep_rules_for(const Job& sweep) {
  return {.name = sweep.name,
          .may_create = sweep.keep.create,
          .deletes = !sweep.keep.delete_after.empty(),
          .restarts = sweep.keep.restarts.value_or(0),
          .retries = sweep.keep.retries.value_or(0),
          .deadline = sweep.deadline};
}

std::string job_id_of_point(const Job& sweep, const SweepState& state, int point) {
  return fmt::format("{}-p{}r{}", sweep.id, point, state.points.at(point).round);
}

void aim_at_lane(Job& job, const Lane& lane) {
  if (lane.name.empty()) return;
  std::string& login = job.target.queued_resource.empty() ? job.target.tpu_name : job.target.queued_resource;
  login = login.substr(0, login.size() - without_user(login).size()) + lane.name;
  job.address.names = {lane.name};
}

Job job_of_task(const Job& sweep, const SweepState& state, const SweepTask& task) {
  Job job = sweep;
  job.id = job_id_of_task(sweep, state, task);
  job.sweep = sweep.id;
  job.keep.on_event.clear();
  job.keep.sweep.clear();
  if (task.kind != SweepTask::Kind::closing) job.keep.delete_after.clear();
  aim_at_lane(job, state.lanes.at(task.lane));
  if (task.kind == SweepTask::Kind::point) {
    make_point_job(job, state.points.at(task.point));
    return job;
  }
  job.role = JobRole::lane;
  job.steps.uploads.clear();
  job.steps.environment.clear();
  job.keep.fetch.clear();
  job.keep.bucket.clear();
  job.home.clear();
  if (!job.log_dir.empty())
    job.log_dir = (fs::path(job.log_dir) / "setup" / state.lanes[task.lane].name).string();
  if (task.kind == SweepTask::Kind::closing) job.setup.reset();
  return job;
}

KeeperState first_state_of(const Job& sweep, const SweepState& state, const SweepTask& task, UnixMs now) {
  const Lane& lane = state.lanes.at(task.lane);
  Progress progress{.job = job_id_of_task(sweep, state, task), .tpu = lane.tpu};
  if (task.kind == SweepTask::Kind::point) {
    const PointState& point = state.points.at(task.point);
    progress.attempt = static_cast<int>(point.attempts.size());
    progress.run = point.run;
    progress.tpu.has_run = point.run.is_under_way();
    return {progress, Checking()};
  }
  // With an attempt behind it, a keeper takes no error for final that the first opening did not meet.
  progress.attempt = lane.has_opened ? 1 : 0;
  // As a launch that may have started, it is halted before anything else is done there.
  if (!lane.stray.id.empty())
    progress.run = {
        .id = lane.stray.id, .began = now, .fate = JobRun::Fate::launching, .tpu = lane.stray.tpu};
  if (task.kind == SweepTask::Kind::opening) {
    Acquiring stage{.is_replacing = lane.has_opened, .has_heard = lane.has_opened};
    // If one that nobody has seen die is missing, someone has deleted it.
    if (sweep.keep.create && lane.has_opened && !lane.tpu.id.empty() &&
        (!lane.tpu.is_gone || lane.tpu.is_taken)) {
      stage.since = now;
      stage.request_seen = lane.tpu.acquired;
    }
    return {progress, stage};
  }
  const bool is_halted = lane.stray.id.empty();
  return {progress, WindingUp{.end = end_of_lane(state, lane, now),
                              .task = is_halted ? WindingUp::Task::linger : WindingUp::Task::halt,
                              .is_halted = is_halted,
                              .unsaved = lane.unsaved,
                              .was_left = lane.was_left}};
}

}  // namespace tpu
