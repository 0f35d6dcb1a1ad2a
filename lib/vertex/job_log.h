#pragma once

#include <set>

#include "vertex/replies.h"

namespace tpu {

/// Turns overlapping readings of a job's log into each entry once. They overlap because Cloud Logging
/// may show an entry after others that are newer.
class JobLog {
 public:
  explicit JobLog(UnixMs created) : newest_(created) {}

  /// Where the next reading should start; empty for the very beginning.
  std::string since() const;
  /// Those of the entries that are new.
  std::vector<LogEntry> take(std::vector<LogEntry> entries);

 private:
  UnixMs start() const;

  UnixMs newest_;
  std::set<std::pair<UnixMs, std::string>> seen_;
};

}  // namespace tpu
