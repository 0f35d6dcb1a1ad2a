#include "job/keeper.h"

#include <fmt/format.h>

#include <utility>

#include "base/digest.h"
#include "job/launch.h"
#include "job/recorder.h"
#include "job/snapshot.h"

namespace tpu {

using namespace std::chrono_literals;
using State = Sight::State;

bool dismiss_keeper(Loop& loop, const KeptJob& job) {
  if (job.keeper() == 0) return false;
  job.dismiss_keeper();
  while (job.keeper() != 0) loop.sleep(50ms);
  return true;
}

Keeper::Keeper(Site& site, Plan job, std::optional<Plan> setup, const KeepSpec& spec, Listener listener)
    : site_(site),
      cloud_(site.provider.lifecycle()),
      job_(std::move(job)),
      setup_(std::move(setup)),
      spec_(spec),
      listener_(std::move(listener)),
      store_(*site.history, job_.spec.name),
      state_{.job = new_run_id()},
      standing_{.may_create = spec.create, .waits_for_return = spec.relaunches()} {
  const std::string& name = store_.name();
  if (job_.spec.replace && dismiss_keeper(site.loop, store_))
    site.observer.on_notice("--replace: ended the keeper of " + name);
  if (!store_.lock()) {
    throw BadInput(
        fmt::format("{0} has a keeper already (pid {1}); use tpu-config status {0}, tpu-config stop {0}, or "
                    "add --replace",
                    name, store_.keeper()));
  }
  if (!job_.spec.replace) inherited_ = store_.state();
  store_.clear(/*except=*/inherited_ ? inherited_->job : "");
  state_.fingerprint = take_snapshot(site.loop, job_, store_.code_of(state_.job) / "job");
  if (setup_) {
    setup_->spec.name = setup_name(name);
    state_.fingerprint =
        digest({state_.fingerprint, take_snapshot(site.loop, *setup_, store_.code_of(state_.job) / "setup")});
  }
  if (spec.deadline > Duration::zero()) state_.deadline = unix_now() + spec.deadline.count();
}

JobEvent Keeper::event(JobEvent::Kind kind, const std::string& reason) const {
  return {kind, store_.name(), state_.job, state_.attempt, reason};
}

void Keeper::set_phase(const std::string& phase, bool awaits_pod) {
  // Until we know whether its job lives, what the last keeper left must stay.
  KeptState& kept = inherited_ ? *inherited_ : state_;
  kept.phase = cut(phase, '\n').first;
  kept.awaits_pod = awaits_pod;
  state_.restarts = restarts_.used;
  state_.retries = retries_.used;
  try {
    store_.save(kept);
  } catch (const std::runtime_error& error) {
    site_.observer.on_detail(error.what());  // A full disk here is no reason to let the job die.
  }
}

void Keeper::arm_deadline() {
  if (state_.deadline == 0) return;
  deadline_ = site_.loop.after(Duration(state_.deadline - unix_now()), [] { throw DeadlineReached(); });
}

Outcome Keeper::run() {
  arm_deadline();
  Step step;
  try {
    while (!(step = secure_pod()) && !(step = work_on_pod())) {
    }
  } catch (const Interrupted&) {
    if (!store_.is_dismissed()) stop_everything();
    record_verdict("stopped");
    throw;
  } catch (const DeadlineReached&) {
    stop_everything();
    record_verdict("--deadline");
    throw;
  }
  deadline_.reset();
  return *step;
}

/// Waits out errors of the cloud, once a job depends on us.
Sight Keeper::look() {
  std::string told;
  for (Duration pause = 1s;; pause = std::min<Duration>(pause * 2, 30s)) {
    Sight sight = cloud_->look();
    if (sight.state != State::unknown) return sight;
    if (next_move(sight, standing_) == Move::report_error) throw std::runtime_error(sight.text);
    if (std::exchange(told, sight.text) != sight.text) {
      for (const std::string& line : words(sight.text + "\ntrying on; nothing is changed meanwhile", "\n"))
        site_.observer.on_notice(line);
      set_phase("cannot ask gcloud: " + sight.text.substr(sight.text.rfind('\n') + 1));
    }
    site_.loop.sleep(pause);
  }
}

Keeper::Step Keeper::secure_pod() {
  if (cloud_ == nullptr) return std::nullopt;
  std::optional<Sight> sight = std::exchange(fresh_sight_, std::nullopt);
  if (!sight && !tpu_.empty()) sight = look();
  if (!tpu_.empty()) {
    const bool is_there =
        sight->state <= State::coming && !sight->is_dying && (sight->id == tpu_ || sight->id.empty());
    // Whoever makes it again may be quick to delete it, so a preemption that was seen in passing counts.
    const bool has_died = sight->state == State::dead || sight->state <= State::queued ||
                          (last_outcome_.pod.health.has_died && sight->state != State::stopped);
    if (!is_there && !has_died) record_verdict(sight->text);
    if (!is_there && has_died) {
      tpu_.clear();
      standing_.is_expected = false;
      standing_.has_died = true;
      const std::string reason =
          sight->state <= State::queued && !sight->is_dying ? "the TPU was replaced" : sight->text;
      Outcome outcome = std::exchange(last_outcome_, {});
      outcome.pod.end = PodResult::End::complete;
      outcome.pod.health = {.known = true, .gone = {0}, .advice = reason};
      if (Step end = suffer(JobEvent::Kind::preemption, reason, std::move(outcome))) return end;
    }
  }
  const bool waits = site_.target.wait > Duration::zero();
  if (waits && !standing_.may_create && last_tpu_.empty())
    standing_.waits_for_return = standing_.has_died = true;
  const Time began = Clock::now();
  const Sight ready =
      acquire(site_, standing_,
              {site_.target.wait, waits || spec_.relaunches(), waits || standing_.is_persistent,
               [this](const std::string& phase) { set_phase(phase, /*awaits_pod=*/true); }},
              sight);
  pause_ -= std::chrono::duration_cast<Duration>(Clock::now() - began);
  // It was replaced while it was being repaired.
  if (!tpu_.empty() && ready.id != tpu_) {
    fresh_sight_ = ready;
    return secure_pod();
  }
  tpu_ = last_tpu_ = ready.id;
  return std::nullopt;
}

Keeper::Step Keeper::work_on_pod() {
  try {
    Fleet fleet(site_);
    RunList list = list_runs(fleet);
    if (!has_taken_over_ && list.answers.all_ok()) take_over(fleet, list);
    if (!list.answers.all_ok()) return miss({list.answers}, "not every worker answers");
    if (current_.empty()) {
      if (Step end = launch_next(fleet, list); end || current_.empty()) return end;
      list = list_runs(fleet);
    }
    return follow_current(fleet, list);
  } catch (const BadInput&) {
    throw;
  } catch (const std::runtime_error& error) {
    if (!standing_.is_persistent && misses_ > 1) throw;
    return miss({}, error.what());
  }
}

/// A network that is down or a login that has expired is no preemption.
Keeper::Step Keeper::miss(Outcome outcome, const std::string& why) {
  const auto unreached = std::ranges::find_if(
      outcome.pod.workers, [](const Result& worker) { return !worker.trouble.cause.empty(); });
  const std::string cause = unreached == outcome.pod.workers.end()
                                ? ""
                                : fmt::format(": {} {}", label_of({unreached->id}), unreached->trouble.cause);
  site_.provider.forget();
  if (outcome.pod.health.has_died) last_outcome_.pod.health = outcome.pod.health;
  if (cloud_ != nullptr) {
    fresh_sight_ = look();
    if (fresh_sight_->state != State::ready || fresh_sight_->id != tpu_) return std::nullopt;
  }
  if (!standing_.is_persistent && !outcome.pod.workers.empty()) return outcome;
  site_.observer.on_notice(why + cause + "; trying on, and changing nothing meanwhile");
  set_phase(why + cause);
  const Duration pause = 1s * (1 << std::min(misses_++, 5));
  if (misses_ > 1) fresh_sight_.reset();
  site_.loop.sleep(pause);
  return std::nullopt;
}

/// Decides, at the first contact, between a new job and the one that a killed keeper left.
void Keeper::take_over(Fleet& fleet, RunList& list) {
  const std::string& name = store_.name();
  const auto find_live = [&] {
    return std::ranges::find_if(list.runs,
                                [&](const RunRecord& run) { return run.live() && run.is_called(name); });
  };
  // A worker takes a few seconds to notice that a keeper has gone.
  for (int tries = 0; !job_.spec.replace && find_live() != list.runs.end() && find_live()->has_keeper;
       ++tries) {
    if (tries == 7)
      throw BadInput(
          fmt::format("{0} has a keeper already, that of {1}; use tpu-config stop {0}, or add --replace",
                      name, find_live()->launcher));
    site_.loop.sleep(1s);
    list = list_runs(fleet);
  }
  const auto live = job_.spec.replace ? list.runs.end() : find_live();
  const auto is_last_word = [&](const RunRecord& run) {
    return inherited_ && run.job == inherited_->job && run.name == name &&
           run.attempt == inherited_->attempt && inherited_->fingerprint == state_.fingerprint &&
           !run.lapsed() && std::ranges::all_of(run.workers, [](const auto& worker) {
             return worker.second.result.status() == Status::ok;
           });
  };
  if (live != list.runs.end()) {
    const bool is_same = live->name != name || (live->title == title_of(job_.composition) &&
                                                live->arguments == recorded_arguments(job_.composition));
    if (live->job.empty() || !is_same) refuse_namesake(name, *live);
    adopt(*live);
  } else if (const auto finished = std::ranges::find_if(list.runs, is_last_word);
             finished != list.runs.end()) {
    adopt(*finished);
  } else if (inherited_) {
    state_.attempt = inherited_->attempt;
  }
  inherited_.reset();
  has_taken_over_ = true;
  set_phase("starting");
}

void Keeper::adopt(const RunRecord& run) {
  const bool has_code =
      inherited_ && inherited_->job == run.job && restore_snapshot(store_.code_of(run.job) / "job", job_);
  if (has_code) {
    if (setup_) restore_snapshot(store_.code_of(run.job) / "setup", *setup_);
    state_ = *inherited_;
    restarts_.used = state_.restarts;
    retries_.used = state_.retries;
    deadline_.reset();
    arm_deadline();
  }
  state_.job = run.job;
  is_in_setup_ = run.name != store_.name();
  // A setup has the number of the attempt that it prepares.
  state_.attempt = run.attempt - (is_in_setup_ ? 1 : 0);
  current_ = run.id;
  standing_.is_persistent = true;
  site_.observer.on_notice(fmt::format("adopting {}, attempt {}{}", run.id, run.attempt,
                                       has_code ? "" : "; later attempts get the code as it is here now"));
  if (!is_in_setup_) listener_(event(JobEvent::Kind::start, "adopted"));
}

Keeper::Step Keeper::launch_next(Fleet& fleet, const RunList& list) {
  if (pause_ > Duration::zero()) site_.loop.sleep(std::exchange(pause_, {}));
  // Never two attempts at once: what the last has left must surely have ended.
  const auto last = std::ranges::find(list.runs.rbegin(), list.runs.rend(), state_.job, &RunRecord::job);
  if (last != list.runs.rend() && !is_set_up_) {
    if (PodResult stopped = stop_run(fleet, *last, {job_.spec.grace}); !stopped.all_ok())
      return miss({std::move(stopped)}, "the last attempt has not surely ended");
  }
  is_in_setup_ = setup_ && !is_set_up_;
  Plan plan = last_plan();
  plan.spec.detach = true;
  plan.spec.detach_after = {};
  plan.spec.fail_fast = plan.spec.fail_fast || spec_.relaunches();
  plan.spec.replace = job_.spec.replace;
  plan.job = state_.job;
  plan.attempt = state_.attempt + 1;
  if (state_.deadline != 0) {
    // So that it holds even if we are killed. A little later than ours, which gives the better message.
    const Duration left = std::max<Duration>(Duration(state_.deadline - unix_now()), 0s) + 5s;
    if (plan.spec.timeout == Duration::zero() || left < plan.spec.timeout) plan.spec.timeout = left;
  }
  if (!is_in_setup_) ++state_.attempt;
  set_phase(is_in_setup_ ? "setting up" : fmt::format("attempt {} is running", state_.attempt));
  current_began_ = Clock::now();
  Outcome outcome = launch_on(fleet, plan);
  if (outcome.pod.end == PodResult::End::interrupted) throw Interrupted();
  if (std::ranges::all_of(outcome.pod.workers, &Result::is<NotStarted>)) {
    if (outcome.pod.any(Status::unreachable)) {
      if (!is_in_setup_) --state_.attempt;
      return miss(std::move(outcome), "not every worker answers");
    }
    const auto lost_name = [](const Result& worker) {
      return worker.was_kept_from_starting(NotStarted::Cause::name_taken);
    };
    return std::ranges::any_of(outcome.pod.workers, lost_name) ? outcome : weigh(std::move(outcome));
  }
  current_ = outcome.run;
  standing_.is_persistent = true;
  if (is_in_setup_) return std::nullopt;
  job_.spec.replace = false;
  site_.observer.on_notice(
      fmt::format("attempt {} of {} started: {}", state_.attempt, store_.name(), current_));
  listener_(event(JobEvent::Kind::start, ""));
  return std::nullopt;
}

Keeper::Step Keeper::follow_current(Fleet& fleet, const RunList& list) {
  const auto run = std::ranges::find(list.runs, current_, &RunRecord::id);
  if (run == list.runs.end() && !list.answers.all_ok())
    return miss({list.answers}, "not every worker answers");
  Outcome outcome;
  outcome.run = current_;
  if (run == list.runs.end()) {
    for (const WorkerId& id : fleet.chosen())
      outcome.pod.workers.push_back({.id = id, .trouble = {"it has no record of the run"}});
  } else {
    if (!is_in_setup_) set_phase(fmt::format("attempt {} is running", state_.attempt));
    outcome = follow(fleet, *run,
                     {.fail_fast = last_plan().spec.fail_fast || spec_.relaunches(),
                      .stop = {job_.spec.grace},
                      .kept = &shown_});
  }
  if (outcome.pod.end == PodResult::End::interrupted || outcome.pod.end == PodResult::End::reader_left)
    throw Interrupted();
  if (Clock::now() - current_began_ > 1min) misses_ = std::min(misses_, 1);
  return weigh(std::move(outcome));
}

/// Whether the TPU is still the same, and healthy, when --settle has passed.
bool Keeper::has_settled() {
  if (cloud_ == nullptr || !spec_.settles()) return true;
  set_phase("making sure that the end was no preemption");
  site_.observer.on_waiting("making sure that the end was no preemption");
  deadline_.reset();  // The work is done, or not, whatever the time.
  bool is_healthy = true;
  for (const Time until = Clock::now() + spec_.settle;;) {
    const auto left = std::chrono::ceil<Duration>(until - Clock::now());
    if (left > Duration::zero()) site_.loop.sleep(std::min<Duration>(left, 3s));
    const bool is_last = Clock::now() >= until;
    fresh_sight_ = look();
    is_healthy = fresh_sight_->state == State::ready && fresh_sight_->id == tpu_;
    if (!is_healthy || is_last) break;
  }
  arm_deadline();
  return is_healthy;
}

Keeper::Step Keeper::weigh(Outcome outcome) {
  Verdict verdict = judge_attempt(outcome.pod);
  last_outcome_ = outcome;
  if (verdict == Verdict::unclear) return miss(std::move(outcome), "lost touch with the job");
  misses_ = 0;
  has_all_logs_ = outcome.is_recorded;
  if (is_in_setup_ && verdict == Verdict::succeeded) {
    is_set_up_ = true;
    record_verdict(verdict_of(outcome));
    shown_.clear();
    if (cloud_ != nullptr) fresh_sight_ = {.id = tpu_};
    return std::nullopt;
  }
  // A worker that can tell of its own restart is there.
  const bool is_sure =
      verdict == Verdict::stopped || verdict == Verdict::timed_out || outcome.pod.any(Status::lost);
  if (!is_sure && !has_settled()) {
    // The next round tells what befell it.
    if (fresh_sight_->state != State::coming || fresh_sight_->is_dying) return std::nullopt;
    verdict = Verdict::lost;
  }
  const std::string reason = verdict == Verdict::lost && !outcome.pod.any(Status::lost)
                                 ? "its machine was told to stop"
                                 : verdict_of(outcome);
  if (verdict == Verdict::lost) {
    outcome.in_doubt = outcome.pod.all_ok();
    return suffer(JobEvent::Kind::preemption, reason, std::move(outcome));
  }
  if (verdict == Verdict::failed) return suffer(JobEvent::Kind::failure, reason, std::move(outcome));
  if (verdict == Verdict::timed_out) listener_(event(JobEvent::Kind::failure, reason));
  record_verdict(reason);
  return outcome;
}

/// Ends an attempt, and the job too if no other is allowed.
Keeper::Step Keeper::suffer(JobEvent::Kind kind, const std::string& reason, Outcome outcome) {
  record_verdict(reason);
  const bool is_ours = kind == JobEvent::Kind::failure;
  Tally& tally = is_ours ? retries_ : restarts_;
  const std::optional<int> allowed = is_ours ? spec_.retries : spec_.restarts;
  const auto pause = tally.take(allowed, Clock::now() - current_began_);
  JobEvent setback = event(kind, reason);
  if (pause) setback.setback = &outcome;
  listener_(setback);
  if (!pause) {
    if (allowed.value_or(0) > 0)
      site_.observer.on_notice(
          fmt::format("{} {} is used up", is_ours ? "--retries" : "--restarts", *allowed));
    return outcome;
  }
  site_.observer.on_notice(fmt::format("{}: {}; {} {} of {}", store_.name(), reason,
                                       is_ours ? "retry" : "restart", tally.used, *allowed));
  set_phase("about to launch again, after: " + reason);
  pause_ = *pause;
  last_outcome_ = {};
  shown_.clear();
  is_set_up_ = false;
  return std::nullopt;
}

void Keeper::record_verdict(const std::string& verdict) {
  const std::string run = std::exchange(current_, "");
  try {
    auto past = run.empty() ? std::nullopt : site_.history->find(run);
    if (!past) return;
    past->verdict = verdict;
    site_.history->save(*past);
  } catch (const std::runtime_error&) {
    has_all_logs_ = false;
  }
}

void Keeper::stop_everything() {
  deadline_.reset();
  if (!has_taken_over_ || (cloud_ != nullptr && tpu_.empty())) return;
  try {
    Fleet fleet(site_);
    const RunList list = list_runs(fleet);
    bool is_certain = list.answers.all_ok();
    for (const RunRecord& run : list.runs) {
      if (run.job != state_.job || !run.live()) continue;
      site_.observer.on_notice(fmt::format("stopping {}: TERM now, KILL after {}; Ctrl-C leaves at once",
                                           run.id, format_duration(run.grace.value_or(job_.spec.grace))));
      is_certain = stop_run(fleet, run, {job_.spec.grace}).all_ok() && is_certain;
      // Its last words, as of a checkpoint.
      has_all_logs_ = is_certain && follow(fleet, run, {.kept = &shown_}).is_recorded;
    }
    if (is_certain) return;
  } catch (const PodGone&) {
    return;
  } catch (const std::runtime_error& error) {
    site_.observer.on_notice(error.what());
  }
  has_all_logs_ = false;
  site_.observer.on_notice(
      "the job's end could not be confirmed; when the workers answer again, use tpu-config stop " +
      store_.name());
}

}  // namespace tpu
