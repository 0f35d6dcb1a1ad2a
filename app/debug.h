#pragma once

#include "config/requests.h"
#include "context.h"
#include "job/plan.h"

namespace tpu {

/// --debug. For a pipe or a file: the exact commands on stdout, and what is not in them as comments on
/// stderr. For a terminal: a kept job's plan, and the commands with our own lines folded.
int print_plan(Context& context, const RunRequest& request, const Plan& plan,
               const std::optional<Plan>& setup);

}  // namespace tpu
