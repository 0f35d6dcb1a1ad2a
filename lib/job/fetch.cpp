#include "job/fetch.h"

#include <fmt/format.h>

#include "transfer/fetch.h"

namespace tpu {

Outcome fetch(Fleet& fleet, const FetchSpec& spec) {
  std::error_code error;
  fs::create_directories(spec.folder, error);
  if (error)
    throw BadInput(fmt::format("cannot make the folder {}: {}", spec.folder.string(), error.message()));
  Task task = fleet.task(Task::Kind::errand, "");
  task.files = plan_fetch(spec.remote, spec.folder);
  return fleet.judge(fleet.carry_out([&] {
    return Work{fleet.chosen(), task, {.parallel = spec.parallel}};
  }));
}

}  // namespace tpu
