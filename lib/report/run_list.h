#pragma once

#include "protocol/records.h"

namespace tpu {

/// What `tpu-config runs` prints about the workers that answered: a table, or JSON Lines.
std::string format_runs(const std::vector<RunRecord>& runs, const Workers& workers, bool json);

}  // namespace tpu
