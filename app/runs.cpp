#include "job/runs.h"

#include <fmt/format.h>

#include "exit_status.h"
#include "history/kept_job.h"
#include "keep.h"
#include "report/json_events.h"
#include "report/run_list.h"
#include "verbs.h"

namespace tpu {
namespace {

int stop_runs(Context& context, const StopRequest& request, const std::string& wanted) {
  Fleet fleet(context.site());
  int status = kSuccess;
  for (const Outcome& outcome : stop(fleet, wanted, {request.grace, request.origin.is_flag("grace")})) {
    for (const Result& worker : outcome.pod.workers) {
      if (context.wants_json()) context.console.write(kOut, stop_event(outcome.run, worker));
    }
    status = std::max(status, context.conclude(outcome));
  }
  return status;
}

/// Its keeper has been ended, at whatever stage, so there may be no pod and no run.
int stop_kept_job(Context& context, const StopRequest& request, const std::string& name) {
  Lifecycle* cloud = context.site().provider.lifecycle();
  const PodState sight = cloud == nullptr ? PodState() : cloud->observe();
  int status = kSuccess;
  try {
    if (sight.phase == PodState::Phase::ready || sight.phase == PodState::Phase::unknown)
      status = stop_runs(context, request, name);
  } catch (const UnknownRun&) {
    context.console.say("nothing of it had started on this pod");
  }
  if (cloud != nullptr) remind_of_cost(context, sight);
  return status;
}

}  // namespace

int runs_verb(Context& context, const RunsRequest& request) {
  if (!context.begin("runs")) return kSuccess;
  Fleet fleet(context.site());
  RunList list = list_runs(fleet);
  const bool by_name = request.origin.is_flag("name");
  std::erase_if(list.runs,
                [&](const RunRecord& run) { return run.lapsed() || (by_name && run.name != request.name); });
  if (!list.runs.empty()) {
    context.console.write(kOut,
                          format_runs(list.runs, ids_of(list.answers.successes()), context.wants_json()));
  } else if (list.answers.all_ok()) {
    context.console.say("the workers remember no run" + (by_name ? " named " + request.name : ""));
  }
  return context.conclude(fleet.judge(list.answers));
}

int attach_verb(Context& context, const AttachRequest& request) {
  if (!context.begin("attach")) return kSuccess;
  FollowSpec spec{request.tail, request.fail_fast, {request.grace, request.origin.is_flag("grace")}};
  // In a config file, `timeout` is the job's own.
  if (request.origin.is_flag("timeout") && request.timeout > Duration::zero())
    spec.leave_at = Clock::now() + request.timeout;
  Fleet fleet(context.site());
  Outcome outcome = attach(fleet, request.wanted_run(), spec);
  if (const PodResult::End end = outcome.pod.end; end != PodResult::End::complete) {
    // Of the workers that we left, nothing can be said.
    std::erase_if(outcome.pod.workers,
                  [](const Result& worker) { return worker.status() == Status::stopped; });
    const int so_far = context.conclude(outcome);
    if (end == PodResult::End::reader_left) return so_far == kSuccess ? kReaderLeft : so_far;
    context.console.say("left the run as it is; to end it: tpu-config stop " + outcome.run);
    return end == PodResult::End::time_up ? kTimedOut : kInterrupted;
  }
  const int status = context.conclude(outcome);
  if (status == kSuccess) {
    context.console.say(fmt::format("{} succeeded on {} after {}", outcome.run,
                                    counted(outcome.pod.workers.size(), "worker"),
                                    format_elapsed(outcome.pod.elapsed)));
  }
  return status;
}

int stop_verb(Context& context, const StopRequest& request) {
  if (!context.begin("stop")) return kSuccess;
  const History& history = *context.site().history;
  std::string wanted = request.wanted_run();
  // A keeper may have no run to be found by.
  const Strings kept = wanted.empty() ? KeptJob::live_names(history) : Strings();
  if (kept.size() == 1 && KeptJob(history, kept.front()).awaits_pod()) wanted = kept.front();
  if (const auto name = end_keeper(context, wanted)) return stop_kept_job(context, request, *name);
  try {
    const int status = stop_runs(context, request, wanted);
    if (!wanted.empty() && status == kSuccess) KeptJob(history, wanted).clear();
    return status;
  } catch (const PodGone&) {
    if (kept.size() != 1) throw;
  } catch (const UnknownRun&) {
    if (kept.size() != 1) throw;
  }
  end_keeper(context, kept.front());
  return stop_kept_job(context, request, kept.front());
}

}  // namespace tpu
