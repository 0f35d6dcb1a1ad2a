#pragma once

#include "transfer/uploads.h"

namespace tpu {

/// Changes when anything that would arrive on a worker does. Workers store it, so it must never be
/// computed otherwise. Unless `at_any_cost`, uploads that would take long to read give one that matches
/// nothing.
std::string digest_uploads(Loop& loop, const std::vector<Upload>& uploads, bool at_any_cost);

}  // namespace tpu
