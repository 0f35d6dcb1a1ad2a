#include "vertex/job_log.h"

#include <fmt/chrono.h>

namespace tpu {

UnixMs JobLog::start() const {
  constexpr UnixMs kOverlap = 60'000;
  return (newest_ - kOverlap) / 1000 * 1000;
}

std::string JobLog::since() const {
  return start() > 0 ? fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(start() / 1000)) : "";
}

std::vector<LogEntry> JobLog::take(std::vector<LogEntry> entries) {
  std::vector<LogEntry> fresh;
  for (LogEntry& entry : entries) {
    if (!seen_.emplace(entry.time, entry.id).second) continue;
    newest_ = std::max(newest_, entry.time);
    fresh.push_back(std::move(entry));
  }
  seen_.erase(seen_.begin(), seen_.lower_bound({start(), ""}));
  return fresh;
}

}  // namespace tpu
