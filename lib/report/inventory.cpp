#include "report/inventory.h"

#include "report/json_events.h"
#include "report/table.h"

namespace tpu {
namespace {

/// The workers are not asked, and another computer may have started a run.
std::string runs_of(const Holding& holding) {
  if (!holding.runs.empty()) return join(holding.runs, ", ");
  const std::string& state = holding.description.state;
  return state == "READY" || state == "ACTIVE" || state == "RUNNING" ? "?" : "-";
}

}  // namespace

std::string format_inventory(const std::vector<Holding>& holdings, bool json) {
  std::string events;
  std::vector<Strings> rows = {{"NAME", "KIND", "ZONE", "TYPE", "STATE", "AGE", "RUNS"}};
  for (const Holding& holding : holdings) {
    const Description& found = holding.description;
    events += holding_event(holding);
    rows.push_back(
        {found.name, holding.kind == Resource::tpu ? "TPU" : replace_all(kind_name(holding.kind), "_", " "),
         found.zone, found.type + (found.is_spot ? " spot" : ""),
         found.bad_health.empty() ? found.state : found.state + ", " + found.bad_health,
         found.created == 0 ? "-" : format_elapsed(Duration(std::max<UnixMs>(unix_now() - found.created, 0))),
         runs_of(holding)});
  }
  if (json) return events;
  const bool has_doubt = std::ranges::any_of(rows, [](const Strings& row) { return row.back() == "?"; });
  return format_table(rows) +
         (has_doubt ? "?: this computer knows of no run there; tpu-config status asks the workers\n" : "");
}

}  // namespace tpu
