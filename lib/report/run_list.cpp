#include "report/run_list.h"

#include "base/grouping.h"
#include "report/json_events.h"
#include "report/summary.h"
#include "report/table.h"

namespace tpu {
namespace {

std::string state_name(const RunRecord& run, int rank) {
  using State = WorkerRecord::State;
  const auto worker = run.workers.find(rank);
  if (!run.readable) return "needs a later tpu-config";
  if (worker == run.workers.end()) return "no record";
  const State state = worker->second.state;
  if (state == State::ended) return outcome_name(worker->second.result);
  if (state == State::lapsed) return "not started";
  return state == State::waiting ? "waiting" : "running";
}

}  // namespace

std::string format_runs(const std::vector<RunRecord>& runs, const Workers& workers, bool json) {
  std::string events;
  std::vector<Strings> rows = {{"ID", "NAME", "STARTED", "TIME", "BY", "STATE", "WHAT"}};
  const auto or_dash = [](const std::string& text) { return text.empty() ? "-" : text; };
  for (const RunRecord& run : runs) {
    Grouping<std::string> states;
    for (const WorkerId& id : workers) {
      if (run.ranks.contains(id.rank)) states.add(state_name(run, id.rank), id);
    }
    Duration longest{};
    for (const auto& [rank, worker] : run.workers) {
      events += run_event(run, worker);
      longest = std::max(longest, worker.result.elapsed);
    }
    Strings parts;
    for (const auto& [state, ids] : states.groups()) parts.push_back(state + " " + label_of(ids));
    rows.push_back({run.id, or_dash(run.name), format_local(run.started, "%b %d %H:%M"),
                    format_elapsed(longest), or_dash(run.launcher), join(parts, ", "),
                    run.title + (run.arguments.empty() ? "" : " -- " + run.arguments)});
  }
  return json ? events : format_table(rows);
}

}  // namespace tpu
