#pragma once

#include "config/requests.h"
#include "context.h"
#include "job/plan.h"

namespace tpu {

/// --debug: the command on stdout, and what is not in it as comments on stderr.
int print_plan(Context& context, const RunRequest& request, const Plan& plan,
               const std::optional<Plan>& setup);

}  // namespace tpu
