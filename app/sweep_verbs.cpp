// status, logs, attach and stop, for a sweep. The first asks neither the cloud nor the workers.

#include <fmt/format.h>

#include "bucket.h"
#include "exit_status.h"
#include "jobs.h"
#include "keeper_log.h"
#include "kept_run.h"
#include "report/sweep_status.h"
#include "sweep.h"
#include "sweep/journal.h"
#include "sweep/sweep_keeper.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;

/// Under --debug a verb ends here.
bool begin_on_sweep(Context& context, const Job& sweep, std::string_view verb) {
  context.problems.throw_if_any();
  if (context.invocation.debug)
    context.console.say(fmt::format("# would carry out {} on the sweep {}", verb, sweep.name));
  return !context.invocation.debug;
}

/// Another computer may have gone on with it.
bool prefers_bucket(const auto& request, const StoredSweep& sweep) {
  return request.origin.is_flag("bucket") && !request.bucket.empty() && sweep.keeper == 0;
}

void refuse_point_without_sweep(const std::string& point, const std::string& wanted) {
  if (point.empty()) return;
  throw BadInput(
      fmt::format("--point: this computer has no sweep{} on that pod; check the name and --tpu_name",
                  wanted.empty() ? "" : " named " + wanted));
}

int show_point_logs(Context& context, const LogsRequest& request, const StoredSweep& sweep, int index) {
  const PointState& point = sweep.state.points[index];
  const auto attempt = static_cast<size_t>(request.attempt.value_or(static_cast<int>(point.attempts.size())));
  if (attempt == 0 || attempt > point.attempts.size()) {
    throw BadInput(fmt::format("{} has had {}; see tpu-config status {}", point.name,
                               counted(point.attempts.size(), "attempt"), sweep.job.name));
  }
  const PointState::Attempt& wanted = point.attempts[attempt - 1];
  Job job = sweep.job;
  job.target.worker = request.worker;
  job.target.node = request.node;
  aim_at_lane(job, sweep.state.lanes[wanted.lane]);
  context.set_site(
      {.target = job.target, .create = job.create, .connection = request, .settle = job.keep.settle});
  aim_at(context, job, job.target, request);
  if (!context.begin("logs")) return kSuccess;
  hurry(context);
  Site& site = context.site();
  // Its keeper has copied all of a run that it saw to its end, and the TPU may be long gone.
  const bool is_copied =
      !point.has_task() || point.stage == PointState::Stage::finishing || attempt < point.attempts.size();
  Sighting found;
  if (const auto past = is_copied ? site.history->find(wanted.run) : std::nullopt) {
    found.run = past->run;
    found.is_from_history = true;
  } else if (is_copied && !job.home.empty()) {
    return logs_from_home(context, request, job.home + "/" + point.name);
  } else {
    found = find_run(site, wanted.run, std::nullopt);
  }
  LogSpec spec = request;
  spec.attempt.reset();
  const Outcome outcome = show_logs(site, found, spec);
  return outcome.pod.end == PodResult::End::reader_left ? kReaderLeft : context.conclude(outcome);
}

/// With no keeper there are no values to launch with, so only this one task is seen to.
void stop_point_in_place(Context& context, StoredSweep& sweep, int index) {
  const SweepRules rules = sweep_rules_for(sweep.job);
  sweep.folder.dismiss_task_keepers(context.loop);
  advance(rules, sweep.state, sweep_event::PointStopped{index}, unix_now());
  sweep.folder.write_journal(sweep.state);
  const PointState& point = sweep.state.points[index];
  sweep.folder.forget_asked_point(point.name);
  if (!point.has_task()) return;
  const int number = point.task;
  const JobFolder task = sweep.folder.task(number);
  KeeperState ended{{}, Ended{.end = {JobEnd::Kind::stopped}}};
  if (is_present(task.path() / "format")) {
    stand_in_for_launch(context, task.job_without_plans(), sweep.folder.path());
    ended = stop_in_place_of_keeper(context, task);
  }
  if (ended.in<Ended>() == nullptr) throw Interrupted();
  advance(rules, sweep.state, sweep_event::Reported{number, ended}, unix_now());
  sweep.folder.write_journal(sweep.state);
}

int stop_point(Context& context, StoredSweep sweep, int index) {
  const auto goes_on = [&] {
    return sweep.state.points[index].has_task() || sweep.state.points[index].is_queued();
  };
  const std::string name = sweep.state.points[index].name;
  if (!goes_on() || sweep.state.is_over()) {
    context.console.say(fmt::format("point {} is not running, and will not be", name));
    return kSuccess;
  }
  sweep.folder.ask_to_stop_point(name);
  for (context.report.on_waiting("stopping " + name); goes_on(); sweep.state = sweep.folder.read_journal()) {
    if (const auto lock = sweep.keeper == 0 ? sweep.folder.lock() : nullptr) {
      sweep.state = sweep.folder.read_journal();
      stop_point_in_place(context, sweep, index);
      break;
    }
    context.loop.sleep(200ms);
    sweep.keeper = sweep.folder.keeper();
  }
  const PointState& point = sweep.state.points[index];
  const bool is_unsure = std::ranges::any_of(sweep.state.lanes, [&](const Lane& lane) {
    return !lane.stray.id.empty() && lane.stray_point == index;
  });
  context.console.say(
      fmt::format("point {} is {}{}", name, name_of(point.stage),
                  is_unsure ? ", but its workers did not answer, so it may still be running" : ""));
  return is_unsure ? kNotReached : kSuccess;
}

}  // namespace

int index_of_point(const Job& sweep, const SweepState& state, const std::string& name) {
  const auto found = std::ranges::find(state.points, name, &PointState::name);
  if (found != state.points.end()) return static_cast<int>(found - state.points.begin());
  Strings names;
  for (const PointState& point : state.points) names.push_back(point.name);
  const std::string hint = suggestion(shorten(name), names);
  throw BadInput(fmt::format("--point: {} has no point \"{}\"{}", sweep.name, shorten(name),
                             hint.empty() ? "; tpu-config status " + sweep.name + " lists them" : hint));
}

size_t print_sweep(Context& context, SweepStatus status, size_t rows_shown) {
  status.exit_status = exit_status_of(status.state);
  const size_t width = context.page_width();
  return context.draw_over(
      rows_shown, context.wants_json() ? sweep_status_events(status) : sweep_status_text(status, width));
}

void refuse_logs_without_point(const Job& sweep) {
  throw BadInput(
      fmt::format("{0} is a sweep; add --point with one of the names in tpu-config status {0}", sweep.name));
}

std::optional<StoredSweep> find_sweep(const TargetSpec& target, const std::string& wanted) {
  const PodAddress pod = address_of(target);
  std::optional<std::pair<SweepFolder, Job>> found;
  for (auto& sweep : pod.names.empty() ? decltype(sweeps_named_like(pod))() : sweeps_named_like(pod)) {
    const Job& job = sweep.second;
    if (!was_launched_on(job, target, pod) || (!wanted.empty() && wanted != job.name && wanted != job.id))
      continue;
    if (!found || sweep.first.keeper() != 0 || found->first.keeper() == 0) found = std::move(sweep);
  }
  if (!found) return std::nullopt;
  StoredSweep stored = StoredSweep::read(found->first);
  if (!stored.state.has_ended() && (!wanted.empty() || stored.keeper != 0)) return stored;
  // A later run may have the name, or the pod.
  const bool is_latest =
      wanted == stored.job.id || !stored.folder.was_followed(/*by_its_name=*/!wanted.empty());
  return is_latest ? std::optional(std::move(stored)) : std::nullopt;
}

std::optional<int> status_of_sweep(Context& context, const StatusRequest& request) {
  std::optional<StoredSweep> sweep = find_sweep(request, request.wanted_run());
  if (!sweep || prefers_bucket(request, *sweep)) return std::nullopt;
  if (request.attempt)
    throw BadInput("--attempt: a sweep's points have attempts; use tpu-config logs with --point");
  if (!begin_on_sweep(context, sweep->job, "status")) return kSuccess;
  for (size_t rows = 0;; sweep = StoredSweep::read(sweep->folder)) {
    rows = print_sweep(context, status_of_stored(*sweep), rows);
    if (context.writer.failure() == EPIPE) return kReaderLeft;
    if (!request.follow || sweep->keeper == 0) return kSuccess;
    context.loop.sleep(2s);
  }
}

std::optional<int> logs_of_sweep(Context& context, const LogsRequest& request) {
  const std::optional<StoredSweep> sweep = find_sweep(request, request.wanted_run());
  const bool is_in_bucket = !sweep || prefers_bucket(request, *sweep);
  if (is_in_bucket && !request.point.empty() && !request.bucket.empty())
    return logs_of_point_in_bucket(context, request);
  if (is_in_bucket) {
    refuse_point_without_sweep(request.point, request.wanted_run());
    return std::nullopt;
  }
  if (request.keeper_log) {
    if (!request.point.empty())
      throw BadInput("--point: the keeper's log is one for the sweep; add --grep POINT instead");
    return begin_on_sweep(context, sweep->job, "logs") ? print_keeper_log(context, sweep->folder, request)
                                                       : kSuccess;
  }
  if (request.point.empty()) refuse_logs_without_point(sweep->job);
  return show_point_logs(context, request, *sweep, index_of_point(sweep->job, sweep->state, request.point));
}

std::optional<int> attach_to_sweep(Context& context, const AttachRequest& request) {
  std::optional<StoredSweep> sweep = find_sweep(request, request.wanted_run());
  if (!sweep) return std::nullopt;
  for (const char* key : {"fail_fast", "log_dir", "timestamps", "grace", "settle"}) {
    if (request.origin.is_flag(key))
      throw BadInput(fmt::format(
          "--{} has no effect on a sweep; for one point, use tpu-config logs --point POINT --follow", key));
  }
  if (!begin_on_sweep(context, sweep->job, "attach")) return kSuccess;

  LogSpec spec;
  spec.follow = true;
  spec.tail = request.tail;
  int printed = kSuccess;
  const auto leave_with = [&](int status) {
    context.console.say("left the sweep as it is; to end it: tpu-config stop " + sweep->job.name);
    return status;
  };
  try {
    if (!ends_in_time(context, request, [&] { printed = print_keeper_log(context, sweep->folder, spec); }))
      return leave_with(kTimedOut);
  } catch (const Interrupted&) {
    return leave_with(kInterrupted);
  }
  if (printed == kReaderLeft) return kReaderLeft;
  const std::optional<int> status = exit_status_of(sweep->folder.read_journal());
  if (!status)
    context.console.say(
        fmt::format("the keeper of {0} has died; see tpu-config status {0}", sweep->job.name));
  return status.value_or(kNotReached);
}

std::optional<int> stop_sweep(Context& context, const StopRequest& request) {
  const std::optional<StoredSweep> sweep = find_sweep(request, request.wanted_run());
  if (!sweep) refuse_point_without_sweep(request.point, request.wanted_run());
  if (!sweep) return std::nullopt;
  const auto has_stray = [](const Lane& lane) { return !lane.stray.id.empty(); };
  const bool is_done = sweep->state.has_ended() && std::ranges::none_of(sweep->state.lanes, has_stray);
  if (is_done && request.point.empty() && request.wanted_run().empty()) return std::nullopt;
  const int index = request.point.empty() ? kNone : index_of_point(sweep->job, sweep->state, request.point);
  if (!begin_on_sweep(context, sweep->job, "stop")) return kSuccess;
  if (request.origin.is_flag("grace"))
    context.warn("--grace has no effect on a sweep, whose points get their own");

  int status = kSuccess;
  if (index != kNone) {
    status = stop_point(context, *sweep, index);
  } else {
    context.report.on_waiting("stopping " + sweep->job.name);
    end_sweep_here(context.loop, context.report, sweep->folder, JobEnd::Kind::stopped);
    const SweepState state = sweep->folder.read_journal();
    tell_of_sweep(context, sweep->job, state);
    const auto is_unsure = [&](const Lane& lane) {
      return has_stray(lane) ||
             (lane.closed && (lane.closed->has_failed_to_delete ||
                              (lane.closed->tpu == Ended::Tpu::unknown && lane.tpu.id.empty())));
    };
    if (!is_done && std::ranges::any_of(state.lanes, is_unsure)) status = kNotReached;
  }
  if (context.wants_json()) print_sweep(context, status_of_stored(StoredSweep::read(sweep->folder)), 0);
  return status;
}

}  // namespace tpu
