#pragma once

#include "base/files.h"
#include "base/text.h"
#include "process/loop.h"

namespace tpu {

/// What an upload of a folder sends, relative to it.
struct Listing {
  Strings names;    ///< Files, links and empty folders, sorted.
  Strings special;  ///< Pipes, sockets and devices, which cannot be sent.
};

/// In a git checkout, nested ones too, it leaves out .git and what git ignores; and anywhere,
/// what one of `exclusions` matches. Throws BadInput.
Listing list_upload(Loop& loop, const fs::path& folder, const Strings& exclusions);

}  // namespace tpu
