#include "recorded.h"
#include "report/run_list.h"
#include "verbs.h"

namespace tpu {

int runs(Context& context, Problems& problems) {
  return with_fleet_for("runs", context, problems, [&](Fleet& fleet) {
    const Recorded recorded(context, fleet);
    if (!recorded.runs.empty()) {
      context.console.write(
          kOut, format_runs(recorded.runs, ids_of(fleet.chosen()), context.settings.output == "json"));
    } else if (recorded.answers.all_ok()) {
      context.console.say("the workers remember no run");
    }
    return fleet.conclude(recorded.answers);
  });
}

}  // namespace tpu
