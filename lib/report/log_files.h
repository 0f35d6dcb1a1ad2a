#pragma once

#include "base/channel.h"
#include "base/worker_id.h"
#include "process/descriptor.h"

namespace tpu {

/// --log_dir: each worker's exact bytes.
class LogFiles {
 public:
  /// Throws BadInput if the files cannot be made.
  LogFiles(const fs::path& folder, const Workers& workers);

  void write(size_t index, Channel channel, std::string_view bytes);
  /// The first write that failed; empty if none did.
  const std::string& failure() const { return failure_; }

 private:
  std::vector<std::pair<fs::path, Descriptor>> files_;
  std::string failure_;
};

}  // namespace tpu
