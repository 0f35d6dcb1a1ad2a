#pragma once

#include "base/errors.h"
#include "config/settings.h"
#include "run/task.h"

namespace tpu {

struct Upload {
  fs::path source;          ///< With links resolved.
  std::string destination;  ///< Absolute, or relative to the worker's home.
  bool is_folder = false;
  Strings files;  ///< A folder's, once they are listed.
};

/// Checks each --upload and settles where it goes. Starts nothing.
std::vector<Upload> resolve_uploads(const Settings& settings, Problems& problems);
void list_uploads(Loop& loop, std::vector<Upload>& uploads);

/// Changes when anything that would arrive on a worker does. For --once.
std::string digest_uploads(const std::vector<Upload>& uploads);

/// Makes `task` send these first.
void add_uploads(const std::vector<Upload>& uploads, bool delete_stale, Task& task);

/// Copies `remote` from each worker into its own folder under `folder`.
Task fetch_task(const Settings& settings, const std::string& remote, const fs::path& folder);

}  // namespace tpu
