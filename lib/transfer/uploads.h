#pragma once

#include "base/errors.h"
#include "config/specs.h"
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
/// Fills each folder's listing; see list_upload. Our own history always stays behind. What the user names
/// as an upload is sent, whatever it is.
void list_uploads(Loop& loop, std::vector<Upload>& uploads, Exclusions exclusions);
void list_uploads(Loop& loop, std::vector<Upload>& uploads, const JobSpec& spec);

/// Lines on what stays behind or does not arrive whole, and is likely to be missed.
Strings omissions(const std::vector<Upload>& uploads);
/// Lines on what else ignore files keep back, for --verbose and for a run that has failed.
Strings minor_omissions(const std::vector<Upload>& uploads);

TransferPlan plan_uploads(const std::vector<Upload>& uploads, bool delete_stale);
/// The names of the lists, kept on each worker, of what these uploads have sent.
Strings manifest_names(const std::vector<Upload>& uploads);

}  // namespace tpu
