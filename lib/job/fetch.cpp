#include "job/fetch.h"

#include <fmt/format.h>

#include "protocol/requests.h"
#include "transfer/fetch.h"

namespace tpu {

Outcome fetch(Fleet& fleet, const FetchSpec& spec) {
  std::error_code error;
  fs::create_directories(spec.folder, error);
  if (error)
    throw BadInput(fmt::format("cannot make the folder {}: {}", spec.folder.string(), error.message()));
  const TransferPlan plan = plan_fetch(spec.remote, spec.folder);
  Task task = fleet.task(Task::Kind::errand, errand_request(plan.preparation));
  task.files = plan;
  PodResult result = fleet.carry_out([&] { return Work{fleet.chosen(), task, {.parallel = spec.parallel}}; });
  const bool some_have_it = std::ranges::any_of(result.workers, &Result::is<Exited>);
  Workers lacking;
  for (Result& worker : result.workers) {
    if (!worker.is<Skipped>()) continue;
    if (spec.allow_missing && some_have_it) lacking.push_back(worker.id);
    worker.ending =
        spec.allow_missing && some_have_it ? Ending(Exited()) : NotStarted{NotStarted::Cause::refused};
    worker.trouble = {"it has no " + spec.remote,
                      some_have_it ? "if only some workers should have it, add: --allow_missing" : ""};
  }
  if (!lacking.empty()) fleet.site().observer.on_notice(label_of(lacking) + " has no " + spec.remote);
  return fleet.judge(std::move(result));
}

}  // namespace tpu
