#include "report/inspection.h"

#include <fmt/format.h>

#include <cctype>

#include "base/grouping.h"
#include "report/run_list.h"
#include "report/table.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;

/// Lines that differ only in their numbers are alike.
std::string shape_of(std::string line) {
  std::erase_if(line, [](char c) { return std::isalpha(static_cast<unsigned char>(c)) == 0; });
  return line;
}

template <typename Groups>
Groups odd_first(Groups groups) {
  std::ranges::stable_sort(groups, {}, [](const auto& group) { return group.workers.size(); });
  return groups;
}

/// Figures never quite agree, so workers are told apart only by a marked difference from the rest.
Grouping<Strings> group_alike(const std::vector<Vitals>& workers) {
  Duration least_silent = Duration::max();
  std::vector<std::uint64_t> memories;
  for (const Vitals& worker : workers) {
    least_silent = std::min(least_silent, worker.silent.value_or(Duration::max()));
    if (worker.memory_bytes) memories.push_back(*worker.memory_bytes);
  }
  std::ranges::sort(memories);
  const std::uint64_t usual = memories.empty() ? 0 : memories[memories.size() / 2];
  constexpr std::uint64_t kMiB = std::uint64_t{1} << 20U;
  Grouping<Strings> kinds;
  for (const Vitals& worker : workers) {
    const std::uint64_t memory = worker.memory_bytes.value_or(usual);
    kinds.add({state_name(worker.record), shape_of(worker.last_line),
               fmt::format("{}{}{}{}{}", worker.silent && *worker.silent > 2 * least_silent + 2s,
                           worker.cpu_percent.value_or(0) >= 25, memory > usual * 3 / 2 + 64 * kMiB,
                           memory * 3 / 2 + 64 * kMiB < usual, worker.free_bytes < 1024 * kMiB)},
              worker.record.result.id);
  }
  return kinds;
}

}  // namespace

std::string printable(std::string_view line) {
  std::string text;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line.substr(i, 2) == "\x1b[") {
      for (i += 2; i < line.size() && line[i] < '@';) ++i;
    } else {
      text += std::iscntrl(static_cast<unsigned char>(line[i])) != 0 ? ' ' : line[i];
    }
  }
  return std::string(trim(text));
}

std::string format_status(const RunRecord& run, const std::vector<Vitals>& workers, size_t width) {
  std::map<int, const Vitals*> by_rank;
  for (const Vitals& worker : workers) by_rank[worker.record.result.id.rank] = &worker;
  std::vector<Strings> rows = {
      {"WORKERS", "STATE", "TIME", "SILENT", "CPU", "MEMORY", "FREE DISK", "LAST LINE"}};
  for (const auto& group : odd_first(group_alike(workers).groups())) {
    // The worst of each figure.
    Vitals worst = *by_rank[group.workers.front().rank];
    for (const WorkerId& id : group.workers) {
      const Vitals& worker = *by_rank[id.rank];
      worst.silent = std::max(worst.silent, worker.silent);
      worst.cpu_percent = std::max(worst.cpu_percent, worker.cpu_percent);
      worst.memory_bytes = std::max(worst.memory_bytes, worker.memory_bytes);
      worst.free_bytes = std::min(worst.free_bytes, worker.free_bytes);
    }
    const auto bytes = [](const std::optional<std::uint64_t>& size) {
      return size ? format_bytes(*size) : "-";
    };
    rows.push_back({label_of(group.workers), state_name(worst.record),
                    format_elapsed(worst.record.result.elapsed),
                    worst.silent ? format_elapsed(*worst.silent) : "-",
                    worst.cpu_percent ? fmt::format("{}%", *worst.cpu_percent) : "-",
                    bytes(worst.memory_bytes), bytes(worst.free_bytes), printable(worst.last_line)});
  }
  const std::string heading =
      fmt::format("{}{}{}: {}\n", run.name.empty() ? "" : run.name + " ", run.id,
                  run.attempt > 1 ? fmt::format(", attempt {}", run.attempt) : "", printable(run.title));
  std::string text;
  for (const std::string& line : words(heading + format_table(rows), "\n"))
    text.append(clip(line, width)) += '\n';
  return text;
}

std::string format_attempts(const std::vector<PastRun>& attempts) {
  std::vector<Strings> rows = {{"ATTEMPT", "ID", "STARTED", "ENDED BY"}};
  for (const auto& [run, verdict] : attempts)
    rows.push_back({std::to_string(run.attempt), run.id, format_local(run.started, "%b %d %H:%M"),
                    verdict.empty() ? "-" : verdict});
  return format_table(rows);
}

std::string format_stacks(const RunStacks& found) {
  Grouping<std::string> stacks;
  for (const auto& [id, stack] : found.stacks) stacks.add(stack.text, id);
  for (const WorkerId& id : found.without_python) stacks.add("no Python process\n", id);
  Strings parts;
  for (const auto& [text, workers] : odd_first(stacks.groups()))
    parts.push_back(label_of(workers) + "\n" + text);
  return join(parts, "\n");
}

}  // namespace tpu
