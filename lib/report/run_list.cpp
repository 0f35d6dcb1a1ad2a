#include "report/run_list.h"

#include <array>
#include <ctime>

#include "base/grouping.h"
#include "report/json_events.h"
#include "report/summary.h"
#include "report/table.h"

namespace tpu {
namespace {

std::string local_time(std::uint64_t milliseconds) {
  const auto seconds = static_cast<std::time_t>(milliseconds / 1000);
  std::array<char, 64> text{};
  std::strftime(text.data(), text.size(), "%b %d %H:%M", std::localtime(&seconds));
  return text.data();
}

}  // namespace

std::string format_runs(const std::vector<RunRecord>& runs, const Workers& workers, bool json) {
  std::string events;
  std::vector<Strings> rows = {{"ID", "NAME", "STARTED", "STATE", "WHAT"}};
  for (const RunRecord& run : runs) {
    Grouping<std::string> states;
    for (const WorkerId& id : workers) {
      const auto state = run.states.find(id.rank);
      if (state == run.states.end()) continue;
      events += run_event(run, id, state->second);
      const std::string name = state->second ? outcome_name(*state->second) : "running";
      states.add(run.readable ? name : "needs a later tpu-config", id);
    }
    Strings parts;
    for (const auto& [state, ids] : states.groups()) parts.push_back(state + " " + label_of(ids));
    rows.push_back(
        {run.id, run.name.empty() ? "-" : run.name, local_time(run.started), join(parts, ", "), run.title});
  }
  return json ? events : format_table(rows);
}

}  // namespace tpu
