#pragma once

#include <functional>

#include "base/files.h"
#include "base/text.h"
#include "base/worker_id.h"

namespace tpu {

/// One rsync between this computer and a worker.
struct Transfer {
  enum class Direction { upload, fetch };
  Direction direction;
  std::string local;        ///< A folder ends in "/".
  std::string remote;       ///< Absolute, or relative to the worker's home.
  Strings names;            ///< What to copy from the folder; none for a single file.
  bool by_content = false;  ///< Compare content, not size and time.
  bool follow_links = false;
};

/// Files to move to or from each worker.
struct TransferPlan {
  std::string preparation;  ///< Bash that must succeed on the worker first.
  /// Gets what the preparation printed.
  std::function<std::vector<Transfer>(const WorkerId&, const std::string& findings)> transfers_for;
};

}  // namespace tpu
