#pragma once

#include "run/records.h"

namespace tpu {

/// What `tpu-config runs` prints about the workers that answered: a table, or JSON Lines.
std::string format_runs(const std::vector<RunRecord>& runs, const std::vector<WorkerId>& workers, bool json);

}  // namespace tpu
