#pragma once

#include <cstdint>

#include "process/child.h"
#include "ssh/moved.h"

namespace tpu {

/// One rsync between this computer and a worker.
struct Transfer {
  enum class Direction { upload, fetch };
  Direction direction;
  std::string local;        ///< A folder ends in "/". For a fetch, the worker's own folder goes below it.
  std::string remote;       ///< Absolute, or relative to the worker's home.
  fs::path list;            ///< The names to send from the folder, NUL after each; none for a single file.
  bool by_content = false;  ///< Compare content, not size and time.
  bool follow_links = false;
  std::string only_for;  ///< If set, it runs only where the task's preparation printed this.
};

/// Where rsync is. Throws BadInput, with the fix, if this computer has none.
fs::path require_rsync();

/// Uses only options that rsync 2.6.9, as on macOS, knows.
Command rsync_command(const Transfer& transfer, const fs::path& socket);

/// Adds up what `rsync --progress` prints.
class TransferProgress {
 public:
  void feed(std::string_view output);
  const Moved& moved() const { return moved_; }

 private:
  std::string line_;
  Moved moved_;
  std::uint64_t finished_bytes_ = 0;
};

}  // namespace tpu
