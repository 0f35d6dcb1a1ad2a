#pragma once

#include "base/errors.h"
#include "process/loop.h"
#include "transfer/transfer.h"
#include "transfer/upload_files.h"

namespace tpu {

struct Upload {
  fs::path source;          ///< With links resolved.
  std::string destination;  ///< Absolute, or relative to the worker's home.
  bool is_folder = false;
  Listing listing;  ///< A folder's, once they are listed.

  fs::path path_of(const std::string& name) const { return name.empty() ? source : source / name; }
};

/// Checks each --upload and settles where it goes. Starts nothing.
std::vector<Upload> resolve_uploads(const Strings& values, const std::string& origin, Problems& problems);
void list_uploads(Loop& loop, std::vector<Upload>& uploads, const Strings& exclusions);

/// What the listing found that cannot be sent, a line an upload.
Strings omissions(const std::vector<Upload>& uploads);

TransferPlan plan_uploads(const std::vector<Upload>& uploads, bool delete_stale);
/// The names of the lists, kept on each worker, of what these uploads have sent.
Strings manifest_names(const std::vector<Upload>& uploads);

}  // namespace tpu
