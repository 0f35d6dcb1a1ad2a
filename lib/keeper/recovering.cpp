// What has become of a TPU that the job was using: after its workers went silent, and after a run has ended.

#include <fmt/format.h>

#include "keeper/turn.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;
using Fate = JobRun::Fate;

/// How many rounds, each of --connect_timeout, a healthy TPU gets to answer before it has run the job. One
/// that we made may have taken hours to get, and one for a later attempt has a job behind it.
constexpr int kRoundsForNewTpu = 5;
constexpr int kRoundsForLaterTpu = 40;
constexpr Duration kLongestRound = 3min;

/// What an observation means for the TPU in use.
enum class Finding { unknown, there, away, lost, taken };

Finding examine(Turn& turn, const event::Observed& seen, bool is_silent) {
  using enum PodState::Phase;
  const PodState& pod = seen.pod;
  JobTpu& tpu = turn.progress.tpu;
  switch (pod.phase) {
    case unknown:
      return Finding::unknown;
    case stopped:
    case leaving:
    case absent:
      return was_taken(turn.progress.tpu, seen) ? Finding::taken : Finding::lost;
    case queued:
    case failed:
    case dead:
    case expired:
      return Finding::lost;
    case ready:
    case coming:
      break;
  }
  // One look may miss a node that is there.
  if (turn.has_lasted(pod.lacks_node, tpu.hollow_since, kNoNodePatience)) return Finding::lost;
  if (pod.lacks_node) return Finding::away;
  if (pod.is_dying || (!pod.id.empty() && pod.id != tpu.id)) return Finding::lost;
  tpu.is_gone = false;
  // After so long this computer may have slept, and the silence be only that of its waking.
  const bool has_slept =
      tpu.doubted_since != 0 && tpu.looked_at != 0 && turn.since(tpu.looked_at) > kLongestRound;
  tpu.looked_at = has_slept ? 0 : turn.now;
  if (turn.has_lasted(is_silent && !pod.bad_health.empty(), tpu.doubted_since, kUnhealthyPatience) &&
      !has_slept)
    return Finding::lost;
  return pod.phase == ready || !pod.bad_health.empty() ? Finding::there : Finding::away;
}

std::string describe_loss(const Turn& turn, const PodState& pod) {
  using enum PodState::Phase;
  const bool is_alive = pod.phase == ready || pod.phase == coming || pod.phase == queued;
  if (!is_alive || pod.is_dying || pod.lacks_node) return pod.text;
  return pod.id == turn.progress.tpu.id ? pod.text + ", and out of reach" : "the TPU was replaced";
}

/// With `is_forgiven`, no restart is counted.
void on_tpu_lost(Turn& turn, const event::Observed& seen, bool is_forgiven) {
  Progress& progress = turn.progress;
  JobRun& run = progress.run;
  JobTpu& tpu = progress.tpu;
  const std::string reason = describe_loss(turn, seen.pod);
  // It had been given up before, and has only been tried once more.
  const bool is_old_news = tpu.doubted_since != 0 && tpu.doubted_since < tpu.acquired;
  const bool is_counted = (run.fate == Fate::lost || run.fate == Fate::written_off) && run.tpu == tpu.id;
  if (run.is_under_way() || (run.fate == Fate::lost && is_counted))
    turn.out.effects.emplace_back(effect::Record{run.id, reason});
  if (run.is_under_way()) run.fate = Fate::written_off;
  tpu.is_gone = true;
  if (turn.rules.role == JobRole::point) {
    turn.notify(effect::Notify::Kind::preemption, reason);
    return wind_up(turn, JobEnd::Kind::pod_lost, reason);
  }
  if (is_forgiven || is_counted || is_old_news) {
    if (!is_old_news) turn.say(reason);
  } else if (!take_another_try(turn, effect::Notify::Kind::preemption, reason)) {
    return wind_up(turn, JobEnd::Kind::pod_lost, reason);
  }
  replace_tpu(turn,
              {.since = is_old_news ? tpu.doubted_since + kUnhealthyPatience.count() : turn.now,
               .is_replacing = !is_forgiven,
               .has_heard = true,
               .doubted_since = seen.pod.lacks_node ? tpu.hollow_since : 0,
               .condemned = tpu.id,
               .owes_recall = turn.rules.has_bucket && is_still_there(turn, seen.pod)},
              seen);
}

/// Before a TPU is given up, the bucket is asked whether the job had ended there. Says whether it is. One
/// that is only unhealthy still bills, so it is deleted first.
bool recalls_first(Turn& turn, Recovering stage, const PodState& pod, Finding finding) {
  if (!turn.rules.has_bucket || finding < Finding::lost || stage.has_recalled || is_still_there(turn, pod))
    return false;
  stage.has_recalled = true;
  // Another keeper may delete it while we read.
  if (finding == Finding::lost) turn.progress.tpu.is_gone = true;
  stage.trouble.clear();
  recall(turn, std::move(stage));
  return true;
}

bool has_had_its_chance(const Turn& turn, int misses, bool were_tried) {
  const Progress& progress = turn.progress;
  if (progress.tpu.has_run || progress.run.fate == JobRun::Fate::started) return false;
  if (progress.attempt > 0) return misses >= kRoundsForLaterTpu;
  return misses >= (progress.tpu.is_made || !progress.run.id.empty() || !were_tried ? kRoundsForNewTpu : 1);
}

void observe_again(Turn& turn, Settling stage) {
  const Duration left = std::max(Duration(stage.until - turn.now), Duration::zero());
  // The point that has the TPU now would notice its death.
  const Duration pause = turn.progress.has_left_tpu ? left : std::min<Duration>(left, 10s);
  turn.go(std::move(stage), call::Observe(), pause);
}

void on_observed_in_settling(Turn& turn, Settling stage, const event::Observed& seen) {
  const PodState& pod = seen.pod;
  const Finding finding = examine(turn, seen, stage.is_silent);
  if (recalls_first(turn, {}, pod, finding)) return;
  switch (finding) {
    case Finding::unknown: {
      tell_of_cloud_error(turn, pod.text, pod.is_final);
      const Duration pause = stage.errors.next();
      // No preemption leaves the workers answering for this long, so their word will do.
      if (stage.is_wary || turn.since(stage.until) >= kWarySettle)
        return turn.go(std::move(stage), call::Survey(), pause);
      return turn.go(std::move(stage), call::Observe(), pause);
    }
    case Finding::taken:
      return on_tpu_taken(turn, pod);
    case Finding::lost:
      return on_tpu_lost(turn, seen, false);
    case Finding::away:
      if (pod.lacks_node) return turn.go(std::move(stage), call::Observe(), 5s);
      return judge_run(turn, {.verdict = RunEnd::Verdict::lost, .reason = kToldToStop});
    case Finding::there:
      break;
  }
  turn.progress.needs.clear();
  if (!pod.bad_health.empty() && !stage.is_wary && stage.end.verdict != RunEnd::Verdict::lost) {
    stage.is_wary = true;
    stage.until = turn.now + kWarySettle.count();
    turn.tell(fmt::format("{}, so the run's end counts only if its workers answer for {} more", pod.text,
                          format_duration(kWarySettle)));
  }
  // The pause comes before the workers are asked, so that the next look judges a silence that is fresh.
  if (stage.is_wary) return turn.go(std::move(stage), call::Survey(), 30s);
  if (turn.now >= stage.until) return judge_run(turn, stage.end);
  observe_again(turn, std::move(stage));
}

}  // namespace

bool was_taken(const JobTpu& tpu, const event::Observed& seen) {
  using enum PodState::Phase;
  const PodState::Phase phase = seen.pod.phase;
  // Another keeper may delete a preempted TPU before our next look.
  return phase == stopped ||
         ((phase == leaving || phase == absent) && !tpu.is_gone && seen.removed < tpu.acquired);
}

bool is_still_there(const Turn& turn, const PodState& pod) {
  return (pod.phase == PodState::Phase::ready || pod.phase == PodState::Phase::coming) && !pod.is_dying &&
         !pod.lacks_node && pod.id == turn.progress.tpu.id;
}

void on_tpu_taken(Turn& turn, const PodState& pod) {
  turn.progress.tpu.is_gone = turn.progress.tpu.is_taken = true;
  const std::string why =
      pod.phase != PodState::Phase::stopped ? "someone deleted it, so it is not made again"
      : pod.advice.empty() ? "someone stopped it, so it is left alone: start it, or run tpu-config delete"
                           : pod.advice;
  wind_up(turn, JobEnd::Kind::pod_lost, pod.text + "; " + why);
}

void tell_of_cloud_error(Turn& turn, const std::string& text, bool needs_user) {
  const std::string last_line = text.substr(text.rfind('\n') + 1);
  const std::string doing = "cannot ask gcloud: " + last_line;
  if (turn.progress.doing != doing) turn.say(text + "\ntrying on; nothing is changed meanwhile");
  turn.progress.doing = doing;
  turn.progress.needs = needs_user ? last_line : "";
}

void try_workers_again(Turn& turn, Recovering stage, const std::string& remark) {
  if (stage.trouble.empty()) return check_workers(turn, stage.from);
  if (remark.empty() && has_had_its_chance(turn, ++stage.from.misses, stage.were_tried))
    return wind_up(turn, JobEnd::Kind::not_reached, stage.trouble);
  turn.tell(fmt::format("{}{}; trying on, and changing nothing meanwhile",
                        remark.empty() ? "" : remark + "; ", cut(stage.trouble, '\n').first));
  constexpr int kMissesWorthTelling = 3;
  if (stage.from.misses >= kMissesWorthTelling)
    turn.progress.needs = "its workers do not answer; to find out why: tpu-config doctor";
  const Duration pause = stage.from.pause.next();
  // The workers may reach the bucket though we do not reach them.
  const JobRun& run = turn.progress.run;
  if (turn.rules.has_bucket && (run.is_under_way() || run.fate == Fate::written_off) &&
      stage.from.pause.tries % 3 == 0)
    return turn.go(Recovering{.from = stage.from}, call::Recall{.is_hurried = true}, pause);
  check_workers(turn, stage.from, pause);
}

void recover(Turn& turn, Recovering stage, Duration pause) {
  if (!turn.rules.has_cloud()) return try_workers_again(turn, std::move(stage), "");
  if (turn.progress.doing.empty()) turn.progress.doing = "looking for its TPU";
  turn.go(std::move(stage), call::Observe(), pause);
}

void handle(Turn& turn, Recovering stage, const Event& event) {
  if (const auto* recalled = std::get_if<event::Recalled>(&event))
    return on_recalled(turn, std::move(stage), *recalled);
  const auto& seen = std::get<event::Observed>(event);
  const PodState& pod = seen.pod;
  const Finding finding = examine(turn, seen, !stage.trouble.empty());
  if (recalls_first(turn, stage, pod, finding)) return;
  switch (finding) {
    case Finding::unknown: {
      tell_of_cloud_error(turn, pod.text, pod.is_final);
      // The workers may answer though the API does not.
      const Duration pause = stage.from.pause.next();
      return stage.is_resumed ? recover(turn, std::move(stage), pause)
                              : check_workers(turn, stage.from, pause);
    }
    case Finding::there:
      return try_workers_again(turn, std::move(stage), pod.bad_health.empty() ? "" : pod.text);
    case Finding::away: {
      turn.tell("waiting: " + pod.text);
      const Duration pause = std::min<Duration>(stage.from.pause.next(), 15s);
      return recover(turn, {.from = stage.from, .is_resumed = stage.is_resumed}, pause);
    }
    case Finding::taken:
      if (!stage.is_resumed || pod.phase == PodState::Phase::stopped) return on_tpu_taken(turn, pod);
      [[fallthrough]];
    case Finding::lost:
      if (!stage.from.was_stopped)
        return on_tpu_lost(turn, seen, stage.is_resumed || turn.progress.tpu.has_deleted_itself);
      // The records of who stopped the run are out of reach, and it may well have been its user.
      turn.progress.tpu.is_gone = true;
      return wind_up(turn, JobEnd::Kind::stopped, "stopped");
  }
}

void settle(Turn& turn, const RunEnd& end) {
  const KeeperRules& rules = turn.rules;
  const bool matters = rules.restarts > 0 || rules.retries > 0 || rules.delete_after != DeleteAfter::never ||
                       rules.has_bucket || rules.role != JobRole::job;
  const bool is_suspect = matters || end.verdict == RunEnd::Verdict::lost;
  // Its workers have just answered, and a preemption would have ended them long ago.
  const bool is_old = end.ago >= std::max(kWarySettle, rules.settle);
  if (!rules.has_cloud() || !is_suspect || end.is_sure || is_old) return judge_run(turn, end);
  turn.progress.doing = fmt::format("attempt {} has ended ({}); making sure that this was no preemption",
                                    turn.progress.run.attempt, end.reason);
  const Settling stage{.end = end, .until = turn.now + (rules.settle - end.ago).count()};
  const bool is_last = end.verdict == RunEnd::Verdict::succeeded ||
                       (end.verdict != RunEnd::Verdict::lost && turn.progress.retries.used >= rules.retries);
  if (rules.has_fetch && is_last && !turn.progress.run.is_setup && stage.until > turn.now)
    return turn.go(stage, call::Fetch{.is_early = true});
  observe_again(turn, stage);
}

void handle(Turn& turn, Settling stage, const Event& event) {
  if (const auto* seen = std::get_if<event::Observed>(&event))
    return on_observed_in_settling(turn, std::move(stage), *seen);
  if (const auto* fetched = std::get_if<event::Fetched>(&event)) {
    if (fetched->problem.empty() && fetched->has_any) {
      turn.progress.results.fetched_at = turn.now;
      if (fetched->missing.empty()) turn.progress.results.whole_run = turn.progress.run.id;
    }
    return observe_again(turn, std::move(stage));
  }
  const auto* surveyed = std::get_if<event::Surveyed>(&event);
  if (surveyed != nullptr && surveyed->is_stopped) return wind_up(turn, JobEnd::Kind::stopped, "stopped");
  if (surveyed != nullptr) turn.progress.tpu.drop_doubts();
  const bool is_silent = surveyed == nullptr;
  if (stage.is_wary && (is_silent || stage.is_silent)) stage.until = turn.now + kWarySettle.count();
  stage.is_silent = is_silent;
  // While the cloud cannot be asked, those that answer may be of a TPU that was made anew.
  const bool can_vouch = !is_silent && (surveyed->ours || stage.end.verdict != RunEnd::Verdict::succeeded);
  if (can_vouch && turn.now >= stage.until) return judge_run(turn, stage.end);
  turn.go(std::move(stage), call::Observe());
}

}  // namespace tpu
