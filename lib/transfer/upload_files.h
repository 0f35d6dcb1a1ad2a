#pragma once

#include "base/files.h"
#include "base/text.h"
#include "process/loop.h"

namespace tpu {

/// What an upload of `folder` sends, relative to it: files, links and empty folders. In a git
/// checkout, nested ones too, that leaves out .git and what git ignores. Throws BadInput.
Strings list_upload(Loop& loop, const fs::path& folder);

}  // namespace tpu
