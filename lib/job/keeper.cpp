#include "job/keeper.h"

#include <fmt/format.h>

#include <utility>

#include "base/digest.h"
#include "job/launch.h"
#include "job/recorder.h"
#include "job/snapshot.h"

namespace tpu {

using namespace std::chrono_literals;
using State = PodState::Phase;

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
PodState Keeper::observe() {
  std::string told;
  for (Duration pause = 1s;; pause = std::min<Duration>(pause * 2, 30s)) {
    PodState sight = cloud_->observe();
    if (sight.phase != State::unknown) return sight;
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
  std::optional<PodState> sight = std::exchange(fresh_sight_, std::nullopt);
  if (!sight && !tpu_.empty()) sight = observe();
  if (!tpu_.empty()) {
    const bool is_there =
        sight->phase <= State::coming && !sight->is_dying && (sight->id == tpu_ || sight->id.empty());
    // Whoever makes it again may be quick to delete it, so a preemption that was seen in passing counts.
    const bool has_died = sight->phase == State::dead || sight->phase <= State::queued ||
                          (last_outcome_.pod.health.has_died && sight->phase != State::stopped);
    if (!is_there && !has_died) record_verdict(sight->text);
    if (!is_there && has_died) {
      tpu_.clear();
      standing_.is_expected = false;
      standing_.has_died = true;
      const std::string reason =
          sight->phase <= State::queued && !sight->is_dying ? "the TPU was replaced" : sight->text;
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
  const PodState ready =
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
    fresh_sight_ = observe();
    if (fresh_sight_->phase != State::ready || fresh_sight_->id != tpu_) return std::nullopt;
  }
  if (!standing_.is_persistent && !outcome.pod.workers.empty()) return outcome;
  site_.observer.on_notice(why + cause + "; trying on, and changing nothing meanwhile");
  set_phase(why + cause);
  const Duration pause = 1s * (1 << std::min(misses_++, 5));
  if (misses_ > 1) fresh_sight_.reset();
  site_.loop.sleep(pause);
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
