#include "keeper/runner/queue.h"

#include <fmt/format.h>

#include "keeper/runner/findings.h"

namespace tpu {
namespace {

using Turnout = event::Awaited::State;

bool was_stopped(const StoredJob& stored) {
  const JobEnd::Kind kind = stored.state.end()->kind;
  return kind == JobEnd::Kind::stopped || kind == JobEnd::Kind::deleted ||
         stored.state.progress.results.status == Results::Status::stopped;
}

/// One that was launched later has replaced the one that was meant. Were it queued itself, the two could wait
/// for each other.
bool is_ahead_of(const StoredJob& stored, const Job& job) {
  const JobEnd* end = stored.state.end();
  return stored.job.id != job.id && stored.is_called(job.keep.after) &&
         (stored.job.launched <= job.launched || stored.job.keep.after.empty()) &&
         (end == nullptr || end->kind != JobEnd::Kind::turned_away);
}

bool has_place_of(const StoredJob& stored, const Job& job) {
  return stored.job.keep.after == job.keep.after && stored.job.name != job.name && stored.keeper != 0 &&
         stored.job.launched < job.launched && !stored.state.progress.has_waited && !stored.state.is_over();
}

}  // namespace

Forerunner find_forerunner(const Job& job, const std::vector<StoredJob>& jobs, bool is_joining) {
  const std::string& name = job.keep.after;
  Forerunner found{
      .answer = {Turnout::refused,
                 fmt::format("no job or run on that pod is named {}; see tpu-config runs", name)}};
  for (const StoredJob& stored : jobs) {
    if (is_joining && has_place_of(stored, job)) {
      return {
          .answer = {Turnout::refused,
                     fmt::format(
                         "{0} is queued behind {1} already, and both would start at once; use --after {0}",
                         stored.job.name, name)},
          .is_sure = true};
    }
    if (is_ahead_of(stored, job) && (!found.stored || found.stored->state.is_over())) found.stored = stored;
  }
  if (!found.stored) return found;
  const StoredJob& ahead = *found.stored;
  if (ahead.state.holds_up_queue(ahead.keeper != 0)) {
    const std::string needs = fmt::format("{} has no keeper, so it never ends; give its command again", name);
    return {ahead, {Turnout::going_on, ahead.keeper == 0 ? needs : ""}, true};
  }
  const JobEnd& end = *ahead.state.end();
  return {ahead,
          {was_stopped(ahead) ? Turnout::stopped : Turnout::ended},
          end.at >= job.launched && end.kind != JobEnd::Kind::replaced};
}

event::Awaited judge_forerunner(const Job& job, const Forerunner& known, const std::vector<RunRecord>& runs) {
  const RunRecord* latest = nullptr;
  for (const RunRecord& run : runs) {
    const bool is_known = known.stored && (run.job == known.stored->state.progress.job ||
                                           run.started < known.stored->job.launched);
    if (run.is_called(job.keep.after) && !is_known && !run.lapsed()) latest = &run;
  }
  if (latest == nullptr) return known.answer;
  if (has_mark(*latest, "stopped")) return {Turnout::stopped};
  if (has_mark(*latest, "ended")) return {Turnout::ended};
  if (!latest->job.empty()) {
    // That keeper would not know of us, and would delete the TPU.
    return {Turnout::refused,
            fmt::format("{} is kept by {}; queue this job there", job.keep.after, latest->launcher)};
  }
  if (latest->live()) return {Turnout::going_on};
  PodResult pod;
  for (const auto& [rank, worker] : latest->workers) pod.workers.push_back(worker.result);
  return {classify_attempt(pod) == RunEnd::Verdict::stopped ? Turnout::stopped : Turnout::ended};
}

void wait_for_news(Loop& loop, const StoredJob& stored) {
  try {
    do {
      loop.sleep(std::chrono::milliseconds(500));
    } while (stored.folder.keeper() == stored.keeper &&
             stored.folder.state().holds_up_queue(stored.keeper != 0));
  } catch (const BadInput&) {
    // That its folder has gone is news too.
  }
}

bool was_queued(const std::vector<StoredJob>& jobs, const std::string& name, UnixMs ended) {
  const auto latest = std::find_if(jobs.rbegin(), jobs.rend(),
                                   [&](const StoredJob& stored) { return stored.job.name == name; });
  return latest != jobs.rend() && !latest->job.keep.after.empty() && latest->job.launched < ended;
}

std::optional<JobTpu> tpu_in_use(const Job& job, const std::vector<StoredJob>& jobs, UnixMs now) {
  std::optional<JobTpu> found;
  for (const StoredJob& stored :
       job.connection.persist > Duration::zero() ? jobs : std::vector<StoredJob>()) {
    const KeeperState& state = stored.state;
    const auto* winding = state.in<WindingUp>();
    const auto* ended = state.in<Ended>();
    if (stored.job.id == job.id || stored.job.address.places != job.address.places) continue;
    // A keeper that comes to its delete from now on will see this job, and wait for it.
    if (stored.keeper != 0 && (state.in<Acquiring>() != nullptr || state.in<Recovering>() != nullptr ||
                               (winding != nullptr && winding->task == WindingUp::Task::remove)))
      return std::nullopt;
    const bool has_just_left = ended != nullptr && ended->tpu == Ended::Tpu::left && ended->why.empty() &&
                               Duration(now - ended->at) < job.connection.persist;
    const JobTpu& tpu = state.progress.tpu;
    const bool is_sound = tpu.has_run && !tpu.is_gone && tpu.doubted_since == 0;
    if ((stored.keeper != 0 || has_just_left) && is_sound) {
      found = tpu;
    } else if (ended != nullptr && ended->tpu != Ended::Tpu::left && ended->tpu != Ended::Tpu::none) {
      found.reset();
    }
  }
  return found;
}

}  // namespace tpu
