#include <fmt/format.h>

#include "fleet.h"
#include "run/transfers.h"
#include "verbs.h"

namespace tpu {

int fetch(Context& context, Problems& problems) {
  const Settings& settings = context.settings;
  problems.attempt("", require_rsync);

  return with_fleet_for("fetch", context, problems, [&](Fleet& fleet) {
    const fs::path folder = settings.operands[1];
    std::error_code error;
    fs::create_directories(folder, error);
    if (error) throw BadInput(fmt::format("cannot make the folder {}: {}", folder.string(), error.message()));
    const PodResult result = fleet.ask(fleet.chosen(), fetch_task(settings, settings.operands[0], folder));
    for (const std::string& line : transfer_summary(result, "fetched")) context.console.say(line);
    return fleet.conclude(result, {});
  });
}

}  // namespace tpu
