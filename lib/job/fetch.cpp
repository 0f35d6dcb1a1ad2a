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
  return fleet.judge(fleet.carry_out([&] {
    return Work{fleet.chosen(), task, {.parallel = spec.parallel}};
  }));
}

}  // namespace tpu
