#pragma once

#include "config/requests.h"
#include "context.h"
#include "job/plan.h"

namespace tpu {

/// Runs a job under a keeper, to its very end, and gives the exit status.
int keep(Context& context, const RunRequest& request, Plan job, std::optional<Plan> setup);

/// For stop: ends this computer's keeper of the job that `wanted` names, and gives that job's name if there
/// was one.
std::optional<std::string> end_keeper(Context& context, const std::string& wanted);

/// Says so, and how to end that, if the TPU is there.
void remind_of_cost(Context& context, const PodState& sight);

}  // namespace tpu
