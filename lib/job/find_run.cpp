// Which run a name, a run's id or a job's id means, on the pod or in the history.
#include <fmt/format.h>

#include "job/logs.h"

namespace tpu {
namespace {

std::vector<PastRun> remembered_runs(const Site& site) {
  return site.history != nullptr ? site.history->runs() : std::vector<PastRun>();
}

/// Null if there is none.
const RunRecord* latest_called(const std::vector<PastRun>& runs, const std::string& wanted) {
  for (auto past = runs.rbegin(); past != runs.rend(); ++past) {
    if (wanted.empty() || past->run.is_called(wanted)) return &past->run;
  }
  return nullptr;
}

/// The attempts of the job that `member` is an attempt or a setup of, oldest first.
std::vector<PastRun> attempts_beside(const RunRecord& member, std::vector<PastRun> runs) {
  if (!member.job.empty()) {
    std::erase_if(runs,
                  [&](const PastRun& past) { return past.run.job != member.job || is_setup(past.run); });
    return runs;
  }
  // Runs that have no job's id belong together only while their numbers count down.
  std::vector<PastRun> attempts;
  int below = member.attempt + 1;
  for (auto past = runs.rbegin(); past != runs.rend(); ++past) {
    const RunRecord& run = past->run;
    if (run.name != member.name || (attempts.empty() && run.id != member.id)) continue;
    if (run.attempt >= below || !run.job.empty()) break;
    below = run.attempt;
    attempts.insert(attempts.begin(), *past);
  }
  return attempts;
}

/// Attempt `number` of the job of `member`, or if none came of it, its setup.
std::optional<RunRecord> attempt_beside(const RunRecord& member, int number, const std::vector<PastRun>& runs,
                                        bool wants_setup) {
  std::optional<RunRecord> found;
  for (const PastRun& past : runs) {
    if (past.run.job == member.job && is_setup(past.run) && past.run.attempt == number) found = past.run;
  }
  for (const PastRun& past : wants_setup ? std::vector<PastRun>() : attempts_beside(member, runs)) {
    if (past.run.attempt == number) found = past.run;
  }
  return found;
}

/// What the history has, and what only the pod has, oldest first.
std::vector<PastRun> with_those_on_pod(std::vector<PastRun> runs, const RunList& list) {
  for (const RunRecord& run : list.runs) {
    if (!run.lapsed() &&
        std::ranges::none_of(runs, [&](const PastRun& past) { return past.run.id == run.id; }))
      runs.push_back({run});
  }
  std::ranges::stable_sort(runs, {}, [](const PastRun& past) { return past.run.started; });
  return runs;
}

/// Settles on `latest` or on another attempt of its job, and takes that from the pod if it is there.
/// `why` tells why it is not. False if there is no such attempt.
bool settle_on(const Site& site, const RunRecord& latest, const std::string& wanted,
               std::optional<int> attempt, const std::string& why, Sighting& sighting) {
  const std::vector<PastRun> remembered = remembered_runs(site);
  const std::vector<PastRun> known = with_those_on_pod(remembered, sighting.list);
  const bool wants_setup = is_setup(latest) && wanted == latest.name;
  const auto run = attempt ? attempt_beside(latest, *attempt, known, wants_setup) : latest;
  if (!run) return false;
  const auto on_pod = std::ranges::find(sighting.list.runs, run->id, &RunRecord::id);
  sighting.is_from_history = on_pod == sighting.list.runs.end();
  sighting.run = sighting.is_from_history ? *run : *on_pod;
  sighting.attempts = attempts_beside(latest, remembered);
  const bool means_one_run = attempt || wants_setup || (wanted == run->id && wanted != run->job);
  for (const PastRun& past : means_one_run ? std::vector<PastRun>() : attempts_beside(latest, known)) {
    if (past.run.id != run->id && past.run.started <= run->started) sighting.earlier.push_back(past.run);
  }
  if (sighting.is_from_history)
    site.observer.on_notice(why + "; this is what this computer's history has of " + run->id);
  if (is_setup(*run) && !wants_setup) {
    site.observer.on_notice(
        fmt::format("{} is the setup of attempt {}, and not the job itself", run->id, run->attempt));
  }
  return true;
}

bool find_in_history(const Site& site, const std::string& wanted, std::optional<int> attempt,
                     const std::string& why, Sighting& sighting) {
  const std::vector<PastRun> remembered = remembered_runs(site);
  if (latest_called(remembered, wanted) == nullptr) return false;
  // The workers that did answer may know of a later job.
  const std::vector<PastRun> known = with_those_on_pod(remembered, sighting.list);
  return settle_on(site, *latest_called(known, wanted), wanted, attempt, why, sighting);
}

void find_on_pod(Site& site, const std::string& wanted, std::optional<int> attempt, Sighting& sighting) {
  sighting.fleet = std::make_unique<Fleet>(site);
  sighting.list = list_runs(*sighting.fleet);
  std::optional<RunRecord> latest = sighting.list.pick(wanted);
  if (!latest) {
    find_in_history(site, wanted, attempt, "not every worker answered", sighting);
    return;
  }
  // A later job may have run in another zone, or its records may have been removed.
  const std::vector<PastRun> remembered = remembered_runs(site);
  const RunRecord* other = wanted.empty() || latest->live() ? nullptr : latest_called(remembered, wanted);
  if (other != nullptr && other->started > latest->started &&
      std::ranges::count(sighting.list.runs, other->id, &RunRecord::id) == 0)
    latest = *other;
  const std::string why =
      attempt ? fmt::format("the workers do not have attempt {} of {}", *attempt, latest->name)
              : "the workers do not have the latest run of " + wanted;
  if (!settle_on(site, *latest, wanted, attempt, why, sighting)) throw UnknownRun(why);
}

}  // namespace

Sighting recall_run(const Site& site, const std::string& wanted, std::optional<int> attempt) {
  Sighting sighting;
  find_in_history(site, wanted, attempt, "the job has no pod just now", sighting);
  return sighting;
}

Sighting find_run(Site& site, const std::string& wanted, std::optional<int> attempt, bool may_be_ahead) {
  Sighting sighting;
  const auto fall_back = [&](const std::string& why) {
    return find_in_history(site, wanted, attempt, cut(why, ';').first, sighting);
  };
  // The morning after a job, a TPU that has gone is no error.
  if (const auto runs = remembered_runs(site); latest_called(runs, wanted) != nullptr)
    site.provider.expect_it_gone();
  try {
    find_on_pod(site, wanted, attempt, sighting);
  } catch (const PodGone& error) {
    if (!fall_back(error.what()) && !may_be_ahead) throw;
  } catch (const UnknownRun& error) {
    if (!fall_back(error.what()) && !may_be_ahead) throw;
  }
  return sighting;
}

Workers workers_in_history(const RunRecord& run, const TargetSpec& target) {
  const Indexes slices = parse_ranges(target.node);
  const Indexes indexes = parse_ranges(target.worker);
  Workers workers;
  for (const auto& [rank, worker] : run.workers) {
    const WorkerId& id = worker.result.id;
    if ((slices.empty() || slices.contains(id.slice)) && (indexes.empty() || indexes.contains(id.worker)))
      workers.push_back(id);
  }
  return workers;
}

Outcome judge_sighting(Sighting& sighting, PodResult result) {
  if (!sighting.fleet) return {std::move(result)};
  sighting.list.add_unasked(result);
  Outcome outcome = sighting.fleet->judge(std::move(result));
  // The history is all that there is of a pod that has gone.
  if (sighting.is_from_history && !outcome.pod.health.gone.empty()) outcome.pod = {.end = outcome.pod.end};
  return outcome;
}

}  // namespace tpu
