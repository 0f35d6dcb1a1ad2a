#include "job/runs.h"

#include <fmt/format.h>

#include "protocol/requests.h"

namespace tpu {
namespace {

Task follow_task(const Fleet& fleet, const RunRecord& run, bool leftovers, Duration grace) {
  Task task = fleet.task(Task::Kind::follow, follow_request(run.id, leftovers));
  task.token = run.token;
  task.grace = grace;
  return task;
}

}  // namespace

RunList list_runs(Fleet& fleet) {
  RunList list{fleet.collect(list_request())};
  list.runs = parse_records(list.answers.workers);
  return list;
}

Workers workers_of(const RunRecord& run, const Fleet& fleet) {
  Workers workers = fleet.chosen();
  std::erase_if(workers, [&](const WorkerId& worker) { return !run.ranks.contains(worker.rank); });
  return workers;
}

Outcome attach(Fleet& fleet, const std::string& wanted, const FollowSpec& spec) {
  const RunList list = list_runs(fleet);
  if (list.runs.empty() && !list.answers.all_ok()) return fleet.judge(list.answers);
  const RunRecord run = pick_run(list.runs, wanted, /*or_latest=*/true);
  fleet.site().observer.on_notice(fmt::format("attached to {}: {}", run.id, run.title));
  Work work{workers_of(run, fleet),
            follow_task(fleet, run, /*leftovers=*/false, spec.grace),
            {spec.fail_fast},
            true};
  work.task.tail = spec.tail;
  return fleet.judge(fleet.carry_out([&] { return work; }), run.id);
}

Outcome stop_run(Fleet& fleet, const RunRecord& run, Duration grace) {
  Observer& observer = fleet.site().observer;
  observer.on_notice(run.live()
                         ? fmt::format("stopping {}: TERM now, KILL after {}", run.id, format_duration(grace))
                         : fmt::format("{} has ended already; ending anything that it left running", run.id));
  Work work{workers_of(run, fleet), follow_task(fleet, run, /*leftovers=*/true, grace)};
  work.task.tail = 0;
  work.task.stop_at_once = true;
  PodResult result = fleet.carry_out([&] { return work; });
  // However the run ended, what counts here is that it has.
  for (Result& worker : result.workers) {
    if (worker.status() != Status::unreachable)
      worker.ending = worker.may_be_running() ? Ending(Lost{true}) : Exited();
    worker.output = Output::whole;
  }
  if (result.all_ok()) observer.on_notice(fmt::format("stopped {} on {}", run.id, label_of(work.workers)));
  return fleet.judge(std::move(result));
}

std::vector<Outcome> stop(Fleet& fleet, const std::string& wanted, Duration grace) {
  const RunList list = list_runs(fleet);
  if (list.runs.empty() && !list.answers.all_ok()) return {fleet.judge(list.answers)};
  const RunRecord picked = pick_run(list.runs, wanted, /*or_latest=*/false);
  std::vector<Outcome> outcomes;
  // A name is live twice after a relaunch on some workers only.
  for (const RunRecord& run : list.runs) {
    const bool namesake = !wanted.empty() && run.name == wanted && run.live();
    if (namesake || run.id == picked.id) outcomes.push_back(stop_run(fleet, run, grace));
  }
  return outcomes;
}

}  // namespace tpu
