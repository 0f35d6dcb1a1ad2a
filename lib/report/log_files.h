#pragma once

#include "base/chunk.h"
#include "base/worker_id.h"
#include "process/descriptor.h"

namespace tpu {

/// --log_dir: each worker's exact bytes.
class LogFiles {
 public:
  /// Throws BadInput if the files cannot be made.
  LogFiles(const fs::path& folder, const Workers& workers);

  /// Empties a worker's files, once. Until it has something to say, an earlier run's logs stay.
  void begin(size_t index);
  void write(size_t index, const Chunk& chunk);
  /// The first write that failed; empty if none did.
  const std::string& failure() const { return failure_; }

 private:
  std::vector<std::pair<fs::path, Descriptor>> files_;
  std::vector<bool> begun_;
  std::string failure_;
};

}  // namespace tpu
