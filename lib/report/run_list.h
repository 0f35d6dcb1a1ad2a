#pragma once

#include "protocol/records.h"

namespace tpu {

/// "running", "exit 1".
std::string state_name(const WorkerRecord& worker);

/// What `tpu-config runs` prints about the workers that answered: a table, or JSON Lines.
std::string format_runs(const std::vector<RunRecord>& runs, const Workers& workers, bool json);

}  // namespace tpu
