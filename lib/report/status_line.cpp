#include "report/status_line.h"

#include <fmt/format.h>

#include "base/text.h"

namespace tpu {
namespace {

using Kind = Activity::Kind;

template <typename Test>
Workers those(const std::vector<Activity>& workers, Test test) {
  Workers ids;
  for (const Activity& worker : workers) {
    if (test(worker)) ids.push_back(worker.so_far->id);
  }
  return ids;
}

Workers those_at(const std::vector<Activity>& workers, Kind kind) {
  return those(workers, [&](const Activity& worker) { return worker.kind == kind; });
}

}  // namespace

std::string delay_text(const std::vector<Activity>& workers) {
  if (const auto ids = those_at(workers, Kind::stopping); !ids.empty())
    return "still exiting: " + label_of(ids);
  if (const auto ids = those_at(workers, Kind::transferring); !ids.empty()) {
    std::uint64_t bytes = 0;
    for (const Activity& worker : workers) bytes += worker.so_far->transferred.bytes;
    return fmt::format("copying with {}: {} so far", label_of(ids), format_bytes(bytes));
  }
  std::string cause;
  const auto troubled = those(workers, [&](const Activity& worker) {
    const bool is_troubled = worker.kind == Kind::connecting && !worker.so_far->trouble.cause.empty();
    if (is_troubled && cause.empty()) cause = worker.so_far->trouble.cause;
    return is_troubled;
  });
  return troubled.empty() ? "" : fmt::format("still trying to reach {}: {}", label_of(troubled), cause);
}

std::string status_text(const std::vector<Activity>& workers, Clock::duration elapsed) {
  const size_t ended = those_at(workers, Kind::done).size();
  const size_t failed = those(workers, [](const Activity& w) {
                          return w.kind == Kind::done && w.so_far->status() != Status::ok;
                        }).size();
  const size_t running = those_at(workers, Kind::running).size() + those_at(workers, Kind::stopping).size();
  std::string text = fmt::format("{} done, {} running, {} failed", ended - failed, running, failed);
  if (const size_t others = workers.size() - ended - running) text += fmt::format(", {} to start", others);
  text += " | " + format_elapsed(elapsed);

  if (const std::string delay = delay_text(workers); !delay.empty()) return text + " | " + delay;
  const auto stragglers = those(workers, [](const Activity& w) { return w.kind != Kind::done; });
  return ended == 0 || stragglers.empty() ? text : text + " | waiting for " + label_of(stragglers);
}

}  // namespace tpu
