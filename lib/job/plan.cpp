#include "job/plan.h"

#include "compose/steps.h"
#include "job/environment.h"

namespace tpu {

Plan plan_job(const StepSpec& steps, const JobSpec& spec, const Origins& origin, Problems& problems) {
  Plan plan{spec};
  const std::vector<Step> gathered = gather_steps(steps, problems);
  problems.attempt("", [&] { plan.composition = compose(gathered, steps, !spec.upload.empty()); });
  plan.keep_going = steps.keep_going;
  plan.environment = resolve_environment(spec, origin, problems);
  plan.uploads = resolve_uploads(spec.upload, origin("upload"), problems);
  plan.needs_peers = spec.peers || spec.peer_ssh || std::ranges::any_of(gathered, &Step::needs_peers);
  return plan;
}

}  // namespace tpu
