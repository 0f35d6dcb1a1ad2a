#include "report/worker_facts.h"

#include <map>

#include "base/grouping.h"
#include "report/table.h"

namespace tpu {
namespace {

using Facts = std::map<std::string, std::string>;

constexpr std::uint64_t kLittleRoom = std::uint64_t{1} << 30U;
constexpr std::uint64_t kNoRoom = std::uint64_t{1} << 24U;

Facts parse_facts(const std::string& answer) {
  Facts facts;
  for (const std::string& line : split(answer, '\n')) facts.insert(cut(line, ' '));
  return facts;
}

std::uint64_t free_bytes(Facts& facts) {
  return parse_number(facts["free_kib"]).value_or(0) * 1024;
}

/// The processes by name alone, as their pids differ from worker to worker.
std::string holder_names(Facts& facts) {
  Strings names;
  for (const std::string& holder : words(facts["holders"], ")"))
    names.emplace_back(trim(cut(holder, '(').first));
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return join(names, ",");
}

/// Free space is never quite equal, so it is compared only as enough or too little.
Strings cells_of(Facts& facts) {
  const auto or_none = [](const std::string& text) { return text.empty() ? "none" : text; };
  return {or_none(facts["os"]), or_none(facts["python"]), free_bytes(facts) < kLittleRoom ? "low" : "enough",
          facts["devices"], or_none(holder_names(facts))};
}

struct Finding {
  bool stops_jobs;
  std::string what;
  std::string fix;

  bool operator<(const Finding& other) const {
    return std::tie(stops_jobs, what) < std::tie(other.stops_jobs, other.what);
  }
};

std::vector<Finding> findings_of(Facts& facts) {
  std::vector<Finding> found;
  if (const std::uint64_t free = free_bytes(facts); free < kLittleRoom) {
    found.push_back({free < kNoRoom, free < kNoRoom ? "has next to no disk free" : "has under 1 GiB free",
                     "find what fills it: tpu-config --command 'du -xsh ~/.cache /tmp /var/*'"});
  }
  if (!facts["holders"].empty()) {
    found.push_back({true, "has its TPU held by " + holder_names(facts),
                     "unless that is your job: tpu-config --recipe free-tpu"});
  } else if (facts.contains("lockfile")) {
    found.push_back({true, "has another user's /tmp/libtpu_lockfile", "tpu-config --recipe free-tpu"});
  }
  if (facts.contains("foreign_logs"))
    found.push_back({false, "has a /tmp/tpu_logs that you cannot write",
                     "tpu-config --sudo --command 'chmod 1777 /tmp/tpu_logs'"});
  if (facts.contains("no_hugepages")) {
    found.push_back(
        {false, "has transparent hugepages off, which slows JAX's start and end",
         "tpu-config --sudo --command 'echo always >/sys/kernel/mm/transparent_hugepage/enabled'"});
  }
  if (!facts.contains("rsync"))
    found.push_back(
        {false, "has no rsync, which uploads and fetch need", "tpu-config --recipe apt packages=rsync"});
  return found;
}

}  // namespace

FactReport compare_workers(const std::vector<Result>& answers) {
  constexpr size_t kDisk = 2;
  Grouping<Strings> kinds;
  Grouping<Finding> problems;
  std::map<int, Facts> facts;
  std::map<std::pair<size_t, std::string>, size_t> tally;  // By column and value.
  for (const Result& answer : answers) {
    const Strings cells = cells_of(facts[answer.id.rank] = parse_facts(answer.answer));
    kinds.add(cells, answer.id);
    for (size_t column = 0; column < cells.size(); ++column) ++tally[{column, cells[column]}];
    for (const auto& problem : findings_of(facts[answer.id.rank])) problems.add(problem, answer.id);
  }

  std::vector<Strings> rows = {{"WORKERS", "OS", "PYTHON", "FREE DISK", "TPU DEVICES", "HELD BY"}};
  for (const auto& [cells, workers] : kinds.groups()) {
    std::uint64_t least_free = UINT64_MAX;
    for (const WorkerId& id : workers) least_free = std::min(least_free, free_bytes(facts[id.rank]));
    Strings& row = rows.emplace_back(Strings{label_of(workers)});
    for (size_t column = 0; column < cells.size(); ++column) {
      const bool odd = tally[{column, cells[column]}] * 2 <= answers.size();
      row.push_back((column == kDisk ? format_bytes(least_free) : cells[column]) + (odd ? " *" : ""));
    }
    // A job needs the same Python and devices everywhere; it can live with another system.
    for (const size_t column : {0, 1, 3}) {
      if (tally[{column, cells[column]}] * 2 > answers.size()) continue;
      for (const WorkerId& id : workers) {
        problems.add({column != 0, "differs from most workers in " + rows[0][column + 1],
                      "run your setup there again, or create the TPU anew"},
                     id);
      }
    }
  }
  FactReport report{format_table(rows)};
  for (const auto& [problem, workers] : problems.groups()) {
    (problem.stops_jobs ? report.problems : report.notes)
        .push_back({label_of(workers) + " " + problem.what, problem.fix});
  }
  return report;
}

}  // namespace tpu
