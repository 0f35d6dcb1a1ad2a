#include "vertex/job_log.h"

#include <fmt/chrono.h>

#include <map>
#include <utility>

namespace tpu {
namespace {

std::vector<LogEntry> last_lines_of(const std::vector<LogEntry>& lines, int most) {
  std::map<std::optional<size_t>, int> left;
  for (const LogEntry& line : lines) ++left[line.replica];
  std::vector<LogEntry> last;
  for (const LogEntry& line : lines) {
    if (left[line.replica]-- <= most) last.push_back(line);
  }
  return last;
}

}  // namespace

bool JobLog::is_wanted(const LogEntry& line) const {
  if (line.replica && !choice_.hosts.empty() && !choice_.hosts.contains(static_cast<int>(*line.replica)))
    return false;
  return line.time >= choice_.since && (!choice_.pattern || choice_.pattern->matches(line.text));
}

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
    if (entry.text.ends_with('\n')) entry.text.pop_back();
    for (std::string& line : split(entry.text, '\n')) {
      entry.text = std::move(line);
      if (is_wanted(entry)) fresh.push_back(entry);
    }
  }
  if (const std::optional<int> tail = std::exchange(choice_.tail, std::nullopt))
    fresh = last_lines_of(fresh, *tail);
  seen_.erase(seen_.begin(), seen_.lower_bound({start(), ""}));
  return fresh;
}

}  // namespace tpu
