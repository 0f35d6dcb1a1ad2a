// Adopting, launching, following and judging the runs of a job. A setup goes the same way as an attempt.

#include <fmt/format.h>

#include "config/specs.h"
#include "keeper/turn.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;
using Fate = JobRun::Fate;
using Notice = effect::Notify::Kind;
using Verdict = RunEnd::Verdict;

/// A worker takes a few seconds to notice that a keeper has gone.
constexpr int kMostLooksForKeeper = 3;
/// Of a setup that has worked before. With their pauses they take about 25 minutes.
constexpr int kMostSetupFailures = 10;
constexpr Duration kLongRun = 10min;

void on_unreachable(Turn& turn, const Checking& stage, const event::Unreachable& silence) {
  if (stage.is_unobserved) {
    turn.progress.tpu = {};
    return resume(turn, Acquiring());
  }
  recover(turn, {.from = stage, .trouble = silence.trouble, .were_tried = silence.were_tried});
}

void follow_run(Turn& turn, const Checking& from) {
  Progress& progress = turn.progress;
  const JobRun& run = progress.run;
  progress.doing = fmt::format(
      fmt::runtime(run.is_setup ? "setting up for attempt {}" : "attempt {} is running"), run.attempt);
  const bool fetches = turn.rules.has_fetch && turn.rules.keeps_copy && !run.is_setup;
  turn.go(Following{from}, call::Follow{fetches ? turn.rules.fetch_every : Duration()});
}

/// `how` is empty for a run that we have just launched.
void on_run_started(Turn& turn, const Checking& from, const std::string& how) {
  Progress& progress = turn.progress;
  progress.run.fate = Fate::started;
  progress.run.tpu = progress.tpu.id;
  if (!progress.run.is_setup) {
    progress.attempt = progress.run.attempt;
    progress.tpu.has_run = true;
    if (turn.rules.replaces) turn.out.effects.emplace_back(effect::Evict());
    turn.notify(Notice::start, how);
  }
  follow_run(turn, from);
}

void adopt(Turn& turn, const Checking& stage, const JobRun& run) {
  turn.say(fmt::format("adopting {}, attempt {}", run.id, run.attempt));
  turn.progress.run = run;
  turn.progress.attempt = std::max(turn.progress.attempt, run.attempt - 1);
  on_run_started(turn, stage, "adopted");
}

void on_namesake(Turn& turn, Checking stage, const event::Surveyed::Namesake& other) {
  if (!other.keeper.empty() && stage.pause.tries < kMostLooksForKeeper) {
    const Duration pause = stage.pause.next();
    return turn.go(stage, call::Survey(), pause);
  }
  if (!other.refusal.empty()) return wind_up(turn, JobEnd::Kind::turned_away, other.refusal);
  if (!other.keeper.empty()) {
    return wind_up(
        turn, JobEnd::Kind::turned_away,
        fmt::format("{0} has a keeper already, that of {1}; use tpu-config stop {0}, or add --replace",
                    turn.rules.name, other.keeper));
  }
  if (other.has_other_uploads)
    turn.say(
        "the uploads here differ from those that it was launched with; later attempts get them as they are "
        "here");
  Progress& progress = turn.progress;
  progress.job = other.job;
  // From now on it is ours to follow or to stop, even if the workers fall silent.
  progress.run = other.run;
  progress.run.fate = Fate::launching;
  progress.run.tpu = progress.tpu.id;
  progress.tpu.has_run = true;
  turn.go(stage, call::Survey());
}

/// A launch that went with its TPU may have started, though we never heard of it, so its number is spent.
int next_attempt(const Progress& progress) {
  const JobRun& last = progress.run;
  const bool is_spent = last.fate == Fate::written_off && !last.is_setup;
  return std::max(progress.attempt + 1, last.attempt + (is_spent ? 1 : 0));
}

void launch_next(Turn& turn, const Checking& stage, const std::string& id) {
  Progress& progress = turn.progress;
  const bool is_set_up = progress.run.fate == Fate::set_up && progress.run.tpu == progress.tpu.id;
  if (turn.rules.role == JobRole::lane && (is_set_up || !turn.rules.has_setup))
    return wind_up(turn, JobEnd::Kind::succeeded, "ready");
  progress.run = {.id = id,
                  .attempt = next_attempt(progress),
                  .is_setup = turn.rules.has_setup && !is_set_up,
                  .began = turn.now,
                  .fate = Fate::launching,
                  .tpu = progress.tpu.id};
  const bool replaces = turn.rules.replaces && progress.attempt == 0;
  progress.tpu.is_gone = false;
  progress.tpu.has_run = progress.tpu.has_run || !progress.run.is_setup;
  progress.doing = progress.run.is_setup ? fmt::format("setting up for attempt {}", progress.run.attempt)
                                         : fmt::format("launching attempt {}", progress.run.attempt);
  turn.go(Launching{stage}, call::Launch{replaces});
}

void on_surveyed(Turn& turn, Checking stage, const event::Surveyed& seen) {
  Progress& progress = turn.progress;
  JobRun& run = progress.run;
  progress.tpu.drop_doubts();
  stage.is_unobserved = false;
  progress.needs.clear();
  if (seen.is_stopped) return wind_up(turn, JobEnd::Kind::stopped, "stopped");
  // Before our first attempt, a later run of our name may be one of the job that we adopt or replace.
  const bool holds_name = progress.attempt > 0 || stage.was_stopped || (seen.ours && !turn.rules.replaces);
  if (seen.is_replaced && holds_name) return wind_up(turn, JobEnd::Kind::replaced, "replaced");
  if (seen.namesake && progress.attempt == 0 && !turn.rules.replaces && !seen.ours)
    return on_namesake(turn, stage, *seen.namesake);
  if (seen.has_rival && stage.was_stopped) {
    const Duration pause = stage.pause.next();
    return turn.go(stage, call::Survey(), pause);
  }
  if (stage.was_stopped)
    return judge_run(turn, {.verdict = Verdict::lost, .reason = "its run was stopped, but not by its user"});

  const bool is_known = seen.ours && seen.ours->id == run.id;
  const bool is_whole = seen.ours && seen.ours->fate == Fate::started;
  if (is_known && run.fate == Fate::started) {
    if (!run.is_setup) turn.out.effects.emplace_back(effect::LongWait());
    return follow_run(turn, stage);
  }
  if (is_known && is_whole && (run.fate == Fate::launching || run.fate == Fate::written_off))
    return adopt(turn, stage, *seen.ours);
  // It is another keeper's launch, or ours when the state could not be stored.
  if (!is_known && is_whole && (run.id.empty() || seen.ours->began > run.began))
    return adopt(turn, stage, *seen.ours);
  if (run.fate == Fate::started)
    return judge_run(turn, {.verdict = Verdict::lost, .reason = "the workers have no record of its run"});
  if (seen.ours && !seen.ours->is_setup) progress.attempt = std::max(progress.attempt, seen.ours->attempt);

  // Never two attempts at once. What a good setup has left running is there for the job.
  const std::string& last = run.fate == Fate::launching || !seen.ours ? run.id : seen.ours->id;
  const bool may_be_there = seen.ours || (run.fate == Fate::launching && run.tpu == progress.tpu.id);
  if (may_be_there && run.fate != Fate::set_up && stage.halted != last) {
    stage.halted = last;
    return turn.go(stage, call::Halt{last});
  }
  launch_next(turn, stage, seen.next_run);
}

void on_followed(Turn& turn, const Checking& from, const RunEnd& end) {
  if (end.verdict == Verdict::running) return turn.go(Following(), call::Fetch{.while_running = true});
  if (end.verdict == Verdict::unclear) return recover(turn, {.from = from, .trouble = end.reason});
  if (end.verdict == Verdict::stopped) return turn.go(Checking{.was_stopped = true}, call::Survey());
  if (end.verdict == Verdict::succeeded && turn.progress.run.is_setup) {
    turn.progress.run.fate = Fate::set_up;
    turn.progress.setup_failures = 0;
    turn.out.effects.emplace_back(effect::Record{turn.progress.run.id, end.reason});
    return check_workers(turn, {});
  }
  if (turn.rules.role == JobRole::point && end.verdict != Verdict::lost && !turn.progress.has_left_tpu)
    return turn.go(Following{from, end}, call::SetAside());
  settle(turn, end);
}

/// A mirror that is down for a while must not end a job that has run for days.
bool may_pass(const Turn& turn) {
  const Progress& progress = turn.progress;
  return progress.run.is_setup && progress.attempt > 0 && progress.restarts.used < turn.rules.restarts &&
         progress.setup_failures < kMostSetupFailures;
}

}  // namespace

void check_workers(Turn& turn, Checking stage, Duration pause) {
  if (turn.progress.doing.empty()) turn.progress.doing = "looking at its workers";
  stage.halted.clear();
  turn.go(std::move(stage), call::Survey(), pause);
}

void handle(Turn& turn, Checking stage, const Event& event) {
  if (const auto* seen = std::get_if<event::Surveyed>(&event))
    return on_surveyed(turn, std::move(stage), *seen);
  if (const auto* silence = std::get_if<event::Unreachable>(&event))
    return on_unreachable(turn, stage, *silence);
  if (const auto* refusal = std::get_if<event::Refused>(&event)) {
    // A job that has started was sound, so the fault is in what has changed around it since.
    if (turn.progress.attempt > 0 || stage.is_unobserved)
      return on_unreachable(turn, stage, {refusal->reason});
    return wind_up(turn, JobEnd::Kind::bad_input, refusal->reason);
  }
  turn.go(std::move(stage), call::Survey());
}

void handle(Turn& turn, const Launching& stage, const Event& event) {
  Progress& progress = turn.progress;
  if (const auto* silence = std::get_if<event::Unreachable>(&event))
    return on_unreachable(turn, stage.from, *silence);
  if (const auto* refusal = std::get_if<event::Refused>(&event)) {
    if (progress.attempt == 0) {
      progress.run.fate = Fate::ended;
      progress.tpu.has_run = false;
      return wind_up(turn, refusal->is_for_another_job ? JobEnd::Kind::turned_away : JobEnd::Kind::bad_input,
                     refusal->reason);
    }
    turn.tell("cannot launch yet: " + refusal->reason);
    Checking again = stage.from;
    const Duration pause = again.pause.next();
    return check_workers(turn, again, pause);
  }
  if (const auto& failure = std::get<event::Launched>(event).failure) {
    if (failure->verdict == Verdict::stopped) return check_workers(turn, stage.from, 1s);
    return settle(turn, *failure);
  }
  const JobRun& run = progress.run;
  if (!run.is_setup)
    turn.say(fmt::format("attempt {} of {} started: {}", run.attempt, turn.rules.name, run.id));
  on_run_started(turn, {}, "");
}

void handle(Turn& turn, const Following& stage, const Event& event) {
  if (stage.end.verdict != Verdict::unclear) {
    turn.progress.has_left_tpu = std::holds_alternative<event::Done>(event);
    return settle(turn, stage.end);
  }
  if (const auto* followed = std::get_if<event::Followed>(&event))
    return on_followed(turn, stage.from, followed->end);
  if (const auto* silence = std::get_if<event::Unreachable>(&event))
    return on_unreachable(turn, stage.from, *silence);
  if (const auto* refusal = std::get_if<event::Refused>(&event))
    return on_unreachable(turn, stage.from, {refusal->reason});

  const auto& fetched = std::get<event::Fetched>(event);
  Results& results = turn.progress.results;
  if (!fetched.problem.empty() && fetched.problem != results.problem)
    turn.say("--fetch_every: " + fetched.problem);
  results.problem = fetched.problem;
  if (fetched.problem.empty() && fetched.has_any) results.fetched_at = turn.now;
  follow_run(turn, stage.from);
}

std::optional<Duration> take_another_try(Turn& turn, Notice kind, const std::string& reason) {
  Progress& progress = turn.progress;
  const bool is_retry = kind == Notice::failure && !may_pass(turn);
  Tally& tally = is_retry ? progress.retries : progress.restarts;
  const int allowed = is_retry ? turn.rules.retries : turn.rules.restarts;
  turn.notify(kind, reason);
  if (tally.used >= allowed) {
    if (allowed > 0)
      turn.say(fmt::format("{} {} is used up", is_retry ? "--retries" : "--restarts", allowed));
    return std::nullopt;
  }
  ++tally.used;
  turn.say(fmt::format("{}: {}; {} {}{}", turn.rules.name, reason, is_retry ? "retry" : "restart", tally.used,
                       allowed == kUnlimited ? "" : fmt::format(" of {}", allowed)));
  progress.doing = "about to launch again, after: " + reason;
  if (kind == Notice::failure && !is_retry) return Backoff{4s, 5min, progress.setup_failures++}.next();
  if (turn.since(progress.run.began) >= kLongRun) tally.pause.reset();
  return tally.pause.next();
}

void judge_run(Turn& turn, const RunEnd& end) {
  using Kind = JobEnd::Kind;
  JobRun& run = turn.progress.run;
  run.fate = end.verdict == Verdict::lost ? Fate::lost : Fate::ended;
  turn.out.effects.emplace_back(effect::Record{run.id, end.reason});
  const auto go_on_or_end = [&](Notice notice, Kind kind) {
    const auto pause = take_another_try(turn, notice, end.reason);
    return pause ? check_workers(turn, {}, *pause) : wind_up(turn, kind, end.reason, end.detail);
  };
  switch (end.verdict) {
    case Verdict::succeeded:
      return wind_up(turn, Kind::succeeded, end.reason);
    case Verdict::timed_out:
      turn.notify(Notice::failure, end.reason);
      return wind_up(turn, Kind::timed_out, end.reason, end.detail);
    case Verdict::stalled:
      return go_on_or_end(Notice::failure, Kind::timed_out);
    case Verdict::failed:
      return go_on_or_end(Notice::failure, Kind::failed);
    case Verdict::lost:
    case Verdict::stopped:
    case Verdict::running:
    case Verdict::unclear:
      return go_on_or_end(Notice::preemption, Kind::worker_lost);
  }
}

}  // namespace tpu
