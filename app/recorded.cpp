#include "recorded.h"

#include <fmt/format.h>

#include "exit_status.h"
#include "run/programs.h"

namespace tpu {

Recorded::Recorded(Context& context, Fleet& fleet)
    : answers(fleet.ask(fleet.chosen(), errand_task(context.settings, list_program()))),
      runs(parse_records(answers.workers)) {}

std::string wanted_run(const Settings& settings) {
  return settings.operands.empty() ? settings.name : settings.operands.front();
}

Routes routes_of(const RunRecord& run, const Fleet& fleet) {
  Routes routes = fleet.chosen();
  std::erase_if(routes, [&](const Route* route) { return !run.ranks.contains(route->id.rank); });
  return routes;
}

int stop_run(Context& context, Fleet& fleet, const RunRecord& run) {
  const Routes routes = routes_of(run, fleet);
  context.console.say(
      run.live() ? fmt::format("stopping {}: TERM now, KILL after {}", run.id,
                               format_duration(context.settings.grace))
                 : fmt::format("{} has ended already; ending anything that it left running", run.id));
  PodResult result = fleet.ask(routes, stop_task(context.settings, run.id, run.token));
  // However the run ended, what counts here is that it has.
  for (Result& worker : result.workers) {
    if (worker.status != Status::unreachable) worker.status = worker.confirmed ? Status::ok : Status::lost;
    worker.exit_code.reset();
    worker.skipped = false;
    worker.still_writing = false;
    worker.log_complete = true;
  }
  if (result.all_ok()) context.console.say(fmt::format("stopped {} on {}", run.id, label_of(ids_of(routes))));
  return fleet.conclude(result);
}

}  // namespace tpu
