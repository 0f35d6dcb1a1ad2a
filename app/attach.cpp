#include <fmt/format.h>

#include "exit_status.h"
#include "recorded.h"
#include "run/programs.h"
#include "verbs.h"

namespace tpu {

int attach(Context& context, Problems& problems) {
  const Settings& settings = context.settings;
  return with_fleet_for("attach", context, problems, [&](Fleet& fleet) {
    const Recorded recorded(context, fleet);
    if (recorded.runs.empty() && !recorded.answers.all_ok()) return fleet.conclude(recorded.answers);
    const RunRecord run = pick_run(recorded.runs, wanted_run(settings), /*or_latest=*/true);
    context.console.say(fmt::format("attached to {}: {}", run.id, run.title));

    const PodResult result =
        fleet.show(routes_of(run, fleet), follow_task(settings, run.id, run.token), {settings.fail_fast});
    if (result.abandoned && !result.interrupted) return kReaderLeft;
    if (result.abandoned) {
      context.console.say("left the run as it is; to end it: tpu-config stop " + run.id);
      return kInterrupted;
    }
    const int status = fleet.conclude(result, {.run = run.id});
    if (status == kSuccess)
      context.console.say(
          fmt::format("{} succeeded on {}", run.id, counted(result.workers.size(), "worker")));
    return status;
  });
}

}  // namespace tpu
