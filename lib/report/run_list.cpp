#include "report/run_list.h"

#include "base/grouping.h"
#include "report/inspection.h"
#include "report/json_events.h"
#include "report/summary.h"
#include "report/table.h"

namespace tpu {
namespace {

std::string state_on(const RunRecord& run, int rank) {
  if (!run.readable) return "needs a later tpu-config";
  const auto worker = run.workers.find(rank);
  return worker == run.workers.end() ? "no record" : state_name(worker->second);
}

}  // namespace

std::string state_name(const WorkerRecord& worker) {
  using State = WorkerRecord::State;
  if (worker.state == State::ended) return outcome_name(worker.result);
  if (worker.state == State::lapsed) return "not started";
  return worker.state == State::waiting ? "waiting" : "running";
}

std::string format_runs(const std::vector<RunRecord>& runs, const Workers& workers, bool json) {
  std::string events;
  std::vector<Strings> rows = {{"ID", "NAME", "STARTED", "TIME", "BY", "STATE", "WHAT"}};
  const auto or_dash = [](const std::string& text) { return text.empty() ? "-" : text; };
  for (const RunRecord& run : runs) {
    Grouping<std::string> states;
    for (const WorkerId& id : workers) {
      if (run.ranks.contains(id.rank)) states.add(state_on(run, id.rank), id);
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
                    printable(run.title + (run.arguments.empty() ? "" : " -- " + run.arguments))});
  }
  return json ? events : format_table(rows);
}

}  // namespace tpu
