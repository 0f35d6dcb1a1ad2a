#pragma once

#include "base/files.h"
#include "base/text.h"
#include "process/loop.h"

namespace tpu {

/// What an upload of a folder sends and leaves behind, relative to it.
struct Listing {
  Strings names;    ///< Files, links and empty folders, sorted.
  Strings special;  ///< Pipes, sockets and devices, which cannot be sent.
  Strings links;    ///< Those of `names` that are links.
  Strings ignored;  ///< By an ignore file. A folder stands for all that is in it.
  /// What is named like the results or logs that this very folder is to receive.
  Strings results;
  Strings unreadable;        ///< Folders of a checkout that git could not open.
  Strings empty_submodules;  ///< They were never checked out.
};

/// What is to stay behind, beyond what ignore files say.
struct Exclusions {
  Strings patterns;           ///< Each as a line of .gitignore.
  Strings paths;              ///< Of files and folders on this computer. They need not exist.
  bool is_for_image = false;  ///< Then .dockerignore counts too.
};

/// Leaves out .git, what .gitignore (in a checkout, git itself) and .gcloudignore say, and `exclusions`.
/// Throws BadInput.
Listing list_upload(Loop& loop, const fs::path& folder, const Exclusions& exclusions);

}  // namespace tpu
