#pragma once

#include "transfer/uploads.h"

// Every attempt of a kept job gets the files as they were at the launch.
namespace tpu {

/// Copies listed uploads into `folder`, with their modes and times, and points them there. Throws BadInput.
void freeze_uploads(Loop& loop, std::vector<Upload>& uploads, const fs::path& folder);

/// Removes a folder that may hold such copies, read-only folders included.
void remove_frozen(const fs::path& folder) noexcept;

}  // namespace tpu
