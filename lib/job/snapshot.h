#pragma once

#include "job/plan.h"

// Every attempt of a kept job gets the code as it was at the launch.
namespace tpu {

/// Lists the plan's uploads, copies them into `folder` and points the plan there. Gives a digest of the steps
/// and of the files' names, sizes and times. No variable's value is stored.
std::string take_snapshot(Loop& loop, Plan& plan, const fs::path& folder);

/// Gives `plan` the steps and files that were stored in `folder`. False if they are not there.
bool restore_snapshot(const fs::path& folder, Plan& plan);

}  // namespace tpu
