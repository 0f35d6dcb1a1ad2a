#include "job/logs.h"

#include <fmt/format.h>

#include <utility>

#include "job/excerpt.h"
#include "job/recorder.h"
#include "protocol/requests.h"

namespace tpu {
namespace {

/// The attempts of the job that `wanted` means, or else of the latest.
std::vector<PastRun> attempts_of(const Site& site, const std::string& wanted) {
  std::vector<PastRun> runs = site.history != nullptr ? site.history->runs() : std::vector<PastRun>();
  // A setup is shown only if no attempt came of it.
  const auto is_attempt = [&](const PastRun& past) { return past.run.name == wanted; };
  if (std::ranges::any_of(runs, is_attempt)) std::erase_if(runs, std::not_fn(is_attempt));
  while (!runs.empty() && !wanted.empty() && !runs.back().run.is_called(wanted)) runs.pop_back();
  std::vector<PastRun> attempts;
  for (; !runs.empty(); runs.pop_back()) {
    const RunRecord& run = runs.back().run;
    if (!attempts.empty() && run.name != attempts[0].run.name) continue;
    if (!attempts.empty() && run.attempt >= attempts[0].run.attempt) break;
    attempts.insert(attempts.begin(), runs.back());
  }
  return attempts;
}

/// Leaves the run's id empty if workers did not answer.
void find_on_pod(Site& site, const std::string& wanted, std::optional<int> attempt, Sighting& sighting) {
  sighting.fleet = std::make_unique<Fleet>(site);
  sighting.list = list_runs(*sighting.fleet);
  sighting.run = sighting.list.pick(wanted).value_or(RunRecord());
  if (sighting.run.id.empty() || !attempt ||
      (attempt == sighting.run.attempt && sighting.run.name != setup_name(wanted)))
    return;
  // An earlier attempt may have run on this very pod.
  const RunRecord latest = std::exchange(sighting.run, {});
  const std::string& job_name = latest.name == setup_name(wanted) ? wanted : latest.name;
  for (auto run = sighting.list.runs.rbegin(); run != sighting.list.runs.rend(); ++run) {
    if (run->started > latest.started) continue;
    if (run->name == job_name && run->attempt == attempt) sighting.run = *run;
    if (run->name == job_name && run->attempt <= attempt) break;
  }
  if (sighting.run.id.empty())
    throw UnknownRun(fmt::format("the workers do not have attempt {} of {}", *attempt, latest.name));
}

/// Sends each stream's chunks through --grep, if there is one.
class Filters {
 public:
  using Take = std::function<void(size_t, const Chunk&)>;

  Filters(size_t workers, const std::string& grep, Take take)
      : filters_(2 * workers), take_(std::move(take)) {
    if (!grep.empty()) pattern_.emplace(grep);
  }

  ChunkReader reader(size_t index) {
    return [this, index](const Chunk& chunk) {
      if (!pattern_) return take_(index, chunk);
      filters_[2 * index + chunk.channel].feed(chunk, *pattern_,
                                               [&](const Chunk& line) { take_(index, line); });
    };
  }

  void finish() {
    for (size_t i = 0; pattern_ && i < filters_.size(); ++i)
      filters_[i].finish(*pattern_, [&](const Chunk& line) { take_(i / 2, line); });
  }

 private:
  std::optional<Pattern> pattern_;
  std::vector<LineFilter> filters_;
  Take take_;
};

UnixMs since_of(const LogSpec& spec) {
  return spec.since > Duration::zero() ? unix_now() - spec.since.count() : 0;
}

void read_history(const Site& site, const RunRecord& run, const Workers& workers, const LogSpec& spec,
                  Filters& filters) {
  const UnixMs since = since_of(spec);
  for (size_t i = 0; i < workers.size(); ++i) {
    for (const Channel channel : kChannels) {
      site.history->read_output(run.id, workers[i].rank, channel,
                                [&, take = filters.reader(i)](const Chunk& chunk) {
                                  if (chunk.time >= since) take(chunk);
                                });
    }
  }
}

PodResult read_workers(Fleet& fleet, const RunRecord& run, const Workers& workers, const LogSpec& spec,
                       Filters& filters) {
  const std::string pattern = spec.grep.empty() ? "" : Pattern(spec.grep).text();
  Work work{workers, fleet.task(Task::Kind::follow, excerpt_request(run.id, since_of(spec), pattern))};
  work.task.token = run.token;
  work.task.tail = spec.tail;
  work.task.is_whole_log = pattern.empty();
  std::vector<MatchReader> matches(2 * workers.size());
  Recorder recorder(fleet.site(), run);
  work.rules.tap = [&](size_t index, const Chunk& chunk) {
    if (pattern.empty()) {
      recorder.add(workers, index, chunk);
      filters.reader(index)(chunk);
    } else {
      matches[2 * index + chunk.channel].feed(chunk, filters.reader(index));
    }
    return false;
  };
  PodResult result = fleet.carry_out([&] { return work; });
  for (size_t i = 0; i < matches.size(); ++i)
    matches[i].finish(static_cast<Channel>(i % 2), filters.reader(i / 2));
  return result;
}

/// Goes on from where each worker's excerpt ended.
PodResult read_on(Fleet& fleet, const RunRecord& run, const PodResult& so_far, const LogSpec& spec) {
  Work work{
      ids_of(so_far.workers), fleet.task(Task::Kind::follow, follow_request(run.id)), {}, /*shown=*/true};
  work.task.token = run.token;
  for (const Result& worker : so_far.workers) {
    const auto [out, err] = cut(worker.answer, ' ');
    work.task.offsets[worker.id.rank] = {parse_number(out).value_or(0), parse_number(err).value_or(0)};
  }
  Observer& observer = fleet.site().observer;
  Filters filters(work.workers.size(), spec.grep,
                  [&](size_t index, const Chunk& chunk) { observer.on_output(index, chunk); });
  Recorder recorder(fleet.site(), run);
  work.rules.tap = [&](size_t index, const Chunk& chunk) {
    recorder.add(work.workers, index, chunk);
    filters.reader(index)(chunk);
    return false;
  };
  return fleet.carry_out([&] { return work; });
}

bool find_in_history(const Site& site, const std::string& wanted, std::optional<int> attempt,
                     const std::string& why, Sighting& sighting) {
  sighting.attempts = attempts_of(site, wanted);
  const auto is_meant = [&](const PastRun& past) {
    return attempt ? past.run.attempt == attempt : &past == &sighting.attempts.back();
  };
  const auto past = std::ranges::find_if(sighting.attempts, is_meant);
  if (past == sighting.attempts.end()) return false;
  sighting.run = past->run;
  sighting.is_from_history = true;
  site.observer.on_notice(why + "; this is what this computer's history has of " + past->run.id);
  return true;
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
  if (!attempts_of(site, wanted).empty()) site.provider.expect_it_gone();
  try {
    find_on_pod(site, wanted, attempt, sighting);
    if (sighting.run.id.empty()) fall_back("not every worker answered");
  } catch (const PodGone& error) {
    if (!fall_back(error.what()) && !may_be_ahead) throw;
  } catch (const UnknownRun& error) {
    if (!fall_back(error.what()) && !may_be_ahead) throw;
  }
  if (!sighting.is_from_history && sighting.run.attempt > 1)
    sighting.attempts = attempts_of(site, sighting.run.name);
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

Outcome show_logs(Site& site, Sighting& sighting, const LogSpec& spec) {
  const RunRecord& run = sighting.run;
  if (run.id.empty()) return judge_sighting(sighting, {});
  const Workers workers =
      sighting.is_from_history ? workers_in_history(run, site.target) : workers_of(run, *sighting.fleet);
  Excerpt excerpt(workers.size());
  Filters filters(workers.size(), spec.grep,
                  [&](size_t index, const Chunk& chunk) { excerpt.add(index, chunk); });
  PodResult result;
  if (sighting.is_from_history) {
    read_history(site, run, workers, spec, filters);
  } else {
    result = read_workers(*sighting.fleet, run, workers, spec, filters);
  }
  filters.finish();
  if (!excerpt.show(site, workers, spec.tail)) result.end = PodResult::End::reader_left;
  if (spec.follow && run.live() && !sighting.is_from_history && result.end == PodResult::End::complete)
    result = read_on(*sighting.fleet, run, result, spec);
  for (Result& worker : result.workers) {
    const bool was_read =
        worker.status() != Status::unreachable && !(worker.is<Lost>() && worker.may_be_running());
    if (was_read)
      worker = {.id = worker.id,
                .ending = Exited(),
                .output = worker.output == Output::log_cut ? worker.output : Output::whole};
  }
  return judge_sighting(sighting, std::move(result));
}

}  // namespace tpu
