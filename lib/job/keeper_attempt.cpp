// One attempt under a Keeper: launching it, following it, and judging its end.
#include <fmt/format.h>

#include <utility>

#include "job/keeper.h"
#include "job/launch.h"
#include "job/recorder.h"

namespace tpu {

using namespace std::chrono_literals;
using State = PodState::Phase;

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
    fresh_sight_ = observe();
    is_healthy = fresh_sight_->phase == State::ready && fresh_sight_->id == tpu_;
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
    if (fresh_sight_->phase != State::coming || fresh_sight_->is_dying) return std::nullopt;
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

}  // namespace tpu
