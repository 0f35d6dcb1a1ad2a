#include "exit_status.h"
#include "recorded.h"
#include "verbs.h"

namespace tpu {

int stop(Context& context, Problems& problems) {
  return with_fleet_for("stop", context, problems, [&](Fleet& fleet) {
    const Recorded recorded(context, fleet);
    if (recorded.runs.empty() && !recorded.answers.all_ok()) return fleet.conclude(recorded.answers);
    const std::string wanted = wanted_run(context.settings);
    const RunRecord picked = pick_run(recorded.runs, wanted, /*or_latest=*/false);
    int status = kSuccess;
    // A name is live twice after a relaunch on some workers only.
    for (const RunRecord& run : recorded.runs) {
      const bool namesake = !wanted.empty() && run.name == wanted && run.live();
      if (namesake || run.id == picked.id) status = std::max(status, stop_run(context, fleet, run));
    }
    return status;
  });
}

}  // namespace tpu
