#include "recorded.h"
#include "verbs.h"

namespace tpu {

int stop(Context& context, Problems& problems) {
  return with_fleet_for("stop", context, problems, [&](Fleet& fleet) {
    const Recorded recorded(context, fleet);
    if (recorded.runs.empty() && !recorded.answers.all_ok()) return fleet.conclude(recorded.answers);
    return stop_run(context, fleet,
                    pick_run(recorded.runs, wanted_run(context.settings), /*or_latest=*/false));
  });
}

}  // namespace tpu
