#include "protocol/records.h"

#include <fmt/format.h>

#include "base/errors.h"

namespace tpu {
namespace {

using Journal = std::map<std::string, std::string>;

std::vector<Journal> split_journals(const std::string& answer) {
  std::vector<Journal> journals;
  for (const std::string& line : split(answer, '\n')) {
    const auto [key, value] = cut(line, ' ');
    if (key == "record") journals.emplace_back();
    if (!journals.empty()) journals.back()[key] = value;
  }
  return journals;
}

void add_journal(Journal& journal, const WorkerId& worker, std::map<std::string, RunRecord>& runs) {
  const auto [id, rank] = cut(journal["record"], '.');
  // With no supervisor, its client left before it said "go".
  if (!made_of(id, "-") || !journal.contains("supervisor")) return;
  RunRecord& run = runs[id];
  // --hosts may list the machines in another order today, or a slice may be named by itself.
  const bool same_rank = rank == std::to_string(worker.rank);
  if (!same_rank && run.states.contains(worker.rank)) return;
  run.id = id;
  run.name = journal["name"];
  run.title = journal["title"];
  run.token = journal["mark"];
  run.started = parse_number(journal["started"]).value_or(0);
  run.readable = parse_number(journal["format"]).value_or(0) <= kRecordFormat;
  Problems ignored;
  if (same_rank && run.ranks.empty())
    ignored.attempt("", [&] { run.ranks = parse_ranges(journal["ranks"]); });
  run.ranks.insert(worker.rank);

  const bool live = journal.contains("supervised") && !journal.contains("end");
  run.states[worker.rank] = live ? std::nullopt : std::optional(parse_ending(journal["end"]));
}

std::string list_of(const std::vector<const RunRecord*>& runs) {
  Strings names;
  for (const RunRecord* run : runs) names.push_back(run->name.empty() ? run->id : run->name);
  return join(names, ", ");
}

}  // namespace

bool RunRecord::live() const {
  return std::ranges::any_of(states, [](const auto& state) { return !state.second.has_value(); });
}

std::vector<RunRecord> parse_records(const std::vector<Result>& answers) {
  std::map<std::string, RunRecord> by_id;
  for (const Result& answer : answers) {
    for (Journal& journal : split_journals(answer.answer)) add_journal(journal, answer.id, by_id);
  }
  std::vector<RunRecord> runs;
  runs.reserve(by_id.size());
  for (auto& [id, run] : by_id) runs.push_back(std::move(run));
  std::ranges::stable_sort(runs, {}, &RunRecord::started);
  return runs;
}

RunRecord pick_run(const std::vector<RunRecord>& runs, const std::string& wanted, bool or_latest) {
  std::vector<const RunRecord*> matching;
  std::vector<const RunRecord*> live;
  for (const RunRecord& run : runs) {
    if (!wanted.empty() && run.id != wanted && run.name != wanted) continue;
    // A launch that was turned away must not hide the run that it lost to.
    const auto took_part = [](const auto& state) {
      return !state.second || !state.second->template is<NotStarted>();
    };
    if (matching.empty() || std::ranges::any_of(run.states, took_part)) matching.push_back(&run);
    if (run.live()) live.push_back(&run);
  }
  if (matching.empty()) {
    throw BadInput(wanted.empty()
                       ? "the workers remember no run"
                       : fmt::format("the workers remember no run \"{}\"; see tpu-config runs", wanted));
  }
  if (wanted.empty() && !or_latest && live.size() != 1) {
    throw BadInput(live.empty() ? "no run is live; see tpu-config runs"
                                : fmt::format("{} runs are live; name one: {}", live.size(), list_of(live)));
  }
  const bool takes_live = live.size() == 1 || (!wanted.empty() && !live.empty());
  const RunRecord& run = *(takes_live ? live : matching).back();
  if (!run.readable)
    throw BadInput(fmt::format("a later tpu-config recorded run {}; upgrade this one", run.id));
  return run;
}

}  // namespace tpu
