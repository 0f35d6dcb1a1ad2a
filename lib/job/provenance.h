#pragma once

#include "transfer/uploads.h"

// Where a launch came from, for its record.
namespace tpu {

/// "user@host".
std::string launcher_name();

/// The commit that is checked out in the first uploaded folder, or else here; empty outside a checkout.
std::string git_commit(Loop& loop, const std::vector<Upload>& uploads);

}  // namespace tpu
