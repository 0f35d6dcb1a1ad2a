#pragma once

#include <set>

#include "base/pattern.h"
#include "base/ranges.h"
#include "vertex/replies.h"

namespace tpu {

/// Which lines of a job's log are wanted.
struct LogChoice {
  Indexes hosts;            ///< Empty for all.
  std::optional<int> tail;  ///< Of each host's lines in the first reading.
  UnixMs since = 0;
  std::optional<Pattern> pattern;
};

/// Turns overlapping readings of a job's log into each entry once. They overlap because Cloud Logging
/// may show an entry after others that are newer.
class JobLog {
 public:
  JobLog(UnixMs created, LogChoice choice)
      : choice_(std::move(choice)), newest_(std::max(created, choice_.since)) {}

  /// Where the next reading should start; empty for the very beginning.
  std::string since() const;
  /// Those of the entries that are new and wanted. One of several lines comes as an entry a line.
  std::vector<LogEntry> take(std::vector<LogEntry> entries);

 private:
  UnixMs start() const;
  bool is_wanted(const LogEntry& line) const;

  LogChoice choice_;
  UnixMs newest_;
  std::set<std::pair<UnixMs, std::string>> seen_;
};

}  // namespace tpu
