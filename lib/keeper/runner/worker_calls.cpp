#include "keeper/runner/worker_calls.h"

#include <fmt/format.h>

#include <utility>

#include "config/values.h"
#include "job/fetch.h"
#include "job/launch.h"
#include "job/recorder.h"
#include "keeper/runner/queue.h"
#include "protocol/occupants.h"
#include "transfer/aside.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;

const RunRecord* find_record(const std::vector<RunRecord>& runs, const std::string& id) {
  const auto run = std::ranges::find(runs, id, &RunRecord::id);
  return run == runs.end() ? nullptr : &*run;
}

/// The summary's first group of workers, with the last thing that they said.
Strings gist_of(const Strings& summary) {
  if (summary.size() < 2) return {};
  size_t last = 1;
  while (last + 1 < summary.size() && summary[last + 1].starts_with("   ")) ++last;
  std::string outcome(trim(summary[1]));
  if (outcome.ends_with(':')) outcome.pop_back();
  return {last == 1 ? outcome : fmt::format("{}: {}", outcome, trim(summary[last]))};
}

void add_occupants(const Result& answer, event::Inspected& others) {
  const Occupants found = parse_occupants(answer.answer);
  const std::string where = " on " + label_of({answer.id});
  if (others.user.empty() && !found.other_users_runs.empty())
    others.user = "another user has a live run" + where + ": " + join(found.other_users_runs, ", ");
  if (others.user.empty() && !found.chip_holders.empty())
    others.user = "a process holds the chips" + where + ": " + join(found.chip_holders, ", ");
  others.shells += found.shells;
  constexpr size_t kMostNamed = 10;
  for (const std::string& process : found.leftovers) {
    if (others.leftovers.size() < kMostNamed) others.leftovers.push_back(process + where);
  }
}

}  // namespace

Event WorkerCalls::perform(const Call& call) {
  return guarded([&] {
    return std::visit(
        [this](const auto& order) -> Event {
          if constexpr (requires { this->answer(order); }) {
            Event event = this->answer(order);
            require_same_tpu();
            return event;
          } else {
            throw std::logic_error("that call is not for the workers");
          }
        },
        call);
  });
}

Event WorkerCalls::guarded(const std::function<Event()>& ask) {
  event::Unreachable silence;
  try {
    return ask();
  } catch (const event::Unreachable& thrown) {
    silence = thrown;
  } catch (const BadInput& error) {
    drop_fleet();
    return event::Refused{error.what()};
  } catch (const std::runtime_error& error) {
    silence = {.trouble = error.what(), .were_tried = false};
  }
  drop_fleet();
  site_.provider.forget();
  return silence;
}

Fleet& WorkerCalls::fleet() {
  if (std::exchange(fleet_tpu_, state_.progress.tpu.id) != state_.progress.tpu.id) {
    drop_fleet();
    first_slice_.clear();
  }
  if (!fleet_) fleet_ = std::make_unique<Fleet>(site_);
  require_same_tpu();
  return *fleet_;
}

/// Another job's keeper may have made the TPU anew since we last observed it, and its empty disks say nothing
/// of ours.
void WorkerCalls::require_same_tpu() {
  if (!fleet_ || fleet_->pod().slices.empty() || fleet_tpu_ != state_.progress.tpu.id) return;
  const std::string& id = fleet_->pod().slices.front().id;
  const auto* checking = state_.in<Checking>();
  if (checking != nullptr && checking->is_unobserved && id != fleet_tpu_)
    throw event::Unreachable{"the TPU is not the one that the last job was on"};
  if (first_slice_.empty()) first_slice_ = id;
  if (!id.empty() && id != first_slice_) throw event::Unreachable{"the TPU has been made anew"};
}

const std::vector<RunRecord>& WorkerCalls::list() {
  greet_pod();
  RunList found = list_runs(fleet());
  require_all(found.answers);
  return runs_ = std::move(found.runs);
}

Asker WorkerCalls::asker() const {
  Asker asking{job_, state_.progress.job};
  for (const StoredJob& stored : jobs_of(job_.address)) {
    if (stored.state.is_over()) asking.over_here.push_back(stored.state.progress.job);
  }
  return asking;
}

Event WorkerCalls::answer(const call::Survey& /*order*/) {
  event::Surveyed seen = survey_runs(list(), asker());
  seen.next_run = new_run_id();
  return seen;
}

RunEnd WorkerCalls::end_of(const Outcome& outcome, const RunRecord* run) {
  using enum RunEnd::Verdict;
  const PodResult& pod = outcome.pod;
  RunEnd end{classify_attempt(pod), verdict_of(outcome)};
  if (end.verdict == unclear) throw silence_of(pod, "lost touch with the job");
  // A worker that can tell of its own restart is there.
  end.is_sure = end.verdict == timed_out || pod.any(Status::lost);
  if (end.verdict == lost && !end.is_sure) end.reason = kToldToStop;
  if (run != nullptr && !run->live()) {
    end.ago = Duration::max();
    for (const auto& [rank, worker] : run->workers)
      end.ago = std::min(end.ago, worker.since_end.value_or(0s));
  }
  if (end.verdict != stopped && pod.health.gone.empty())
    end.detail = gist_of(summarise_(outcome, current_plan()));
  return end;
}

Event WorkerCalls::answer(const call::Launch& order) {
  const Progress& progress = state_.progress;
  Plan plan = current_plan();
  plan.spec.detach = true;
  plan.spec.fail_fast = plan.spec.fail_fast || job_.keep.relaunches();
  plan.spec.replace = order.replaces;
  plan.job = progress.job;
  plan.run = progress.run.id;
  plan.attempt = progress.run.attempt;
  plan.job_digest = job_.digest.word();
  plan.has_results = !job_.keep.fetch.empty() && !progress.run.is_setup;
  if (job_.deadline != 0) {
    // So that it holds even if we are killed. A little later than ours, which gives the better message.
    const Duration left = std::max<Duration>(Duration(job_.deadline - unix_now()), 0s) + 5s;
    if (plan.spec.timeout == Duration::zero() || left < plan.spec.timeout) plan.spec.timeout = left;
  }

  if (!job_.home.empty()) plan.environment["TPU_CONFIG_DIR"] = job_.home;
  if (const std::optional<Event> failure = arm_pod()) return *failure;
  if (sets_results_aside()) {
    const PodResult cleared = fleet().collect(clear_results_request(job_.keep.fetch, plan.run));
    std::set<std::string> remarks;
    for (const Result& worker : require_all(cleared).workers) {
      for (const std::string& line : words(worker.answer, "\n")) remarks.insert(line);
    }
    for (const std::string& remark : remarks) site_.observer.on_notice(remark);
  }
  const Outcome outcome = launch_on(fleet(), plan);
  const PodResult& pod = outcome.pod;
  if (pod.any(Status::unreachable) || pod.any(Status::lost))
    throw silence_of(pod, "not every worker answers");
  if (!outcome.run.empty() && !std::ranges::all_of(pod.workers, &Result::is<NotStarted>))
    return event::Launched();
  for (const Result& worker : pod.workers) {
    if (worker.was_turned_away()) return event::Refused{worker.trouble.cause, /*is_for_another_job=*/true};
  }
  return event::Launched{end_of(outcome, nullptr)};
}

Event WorkerCalls::answer(const call::Follow& order) {
  const std::string& id = state_.progress.run.id;
  const RunRecord* run = find_record(list(), id);
  if (run == nullptr) throw event::Unreachable{"the workers have no record of its run"};
  // A run that we have adopted goes on though the bucket refuses.
  if (const std::optional<Event> failure = armed_for_ == id ? std::nullopt : arm_pod())
    site_.observer.on_notice(trouble_in(*failure));
  FollowSpec spec{.fail_fast = current_plan().spec.fail_fast || job_.keep.relaunches(),
                  .stop = {current_plan().spec.grace},
                  .offsets = &shown_[id],
                  .is_keeper = true};
  if (order.limit > Duration::zero() && run->live()) spec.leave_at = Clock::now() + order.limit;
  const Outcome outcome = follow(fleet(), *run, spec);
  if (outcome.pod.end == PodResult::End::time_up && spec.leave_at && Clock::now() >= *spec.leave_at)
    return event::Followed{{RunEnd::Verdict::running}};
  const RunEnd end = end_of(outcome, run);
  if (outcome.is_recorded) recorded_.insert(id);
  return event::Followed{end};
}

Event WorkerCalls::answer(const call::Halt& order) {
  const Progress& progress = state_.progress;
  // A launch looks for this after it has made its record, and we look for records after this.
  if (order.is_by_hand) require_all(fleet().collect(forbid_request(progress.job)));
  std::vector<RunRecord> runs = list();
  const std::string& latest = order.run.empty() ? progress.run.id : order.run;
  // It may have yet to reach them.
  if (find_record(runs, latest) == nullptr) {
    RunRecord& unseen = runs.emplace_back(RunRecord{.id = latest});
    for (const WorkerId& id : fleet().chosen()) unseen.ranks.insert(id.rank);
  }
  const Duration grace = job_.steps.spec.grace;
  for (const RunRecord& run : runs) {
    if (run.id != latest && (run.job != progress.job || !run.live())) continue;
    if (run.live()) {
      site_.observer.on_notice(fmt::format("stopping {}: TERM now, KILL after {}{}", run.id,
                                           format_duration(run.grace.value_or(grace)),
                                           order.is_by_hand ? "; Ctrl-C leaves at once" : ""));
    }
    require_all(stop_run(fleet(), run, {grace}), "its last run has not surely ended");
  }
  return event::Done();
}

void WorkerCalls::set_results_aside() {
  if (sets_results_aside())
    require_all(fleet().collect(set_aside_request(job_.keep.fetch, state_.progress.run.id)));
}

Event WorkerCalls::answer(const call::SetAside& /*order*/) {
  // What it has left running must not hold the chips.
  if (const RunRecord* run = find_record(runs_, state_.progress.run.id))
    require_all(stop_run(fleet(), *run, {job_.steps.spec.grace}));
  set_results_aside();
  return event::Done();
}

Event WorkerCalls::answer(const call::CopyLogs& /*order*/) {
  const Progress& progress = state_.progress;
  event::Followed copied;
  for (const RunRecord& run : list()) {
    if (run.job != progress.job || run.lapsed() || recorded_.contains(run.id)) continue;
    // Its last words, as of a checkpoint, have not been shown.
    if (run.id == progress.run.id && progress.run.is_under_way()) {
      const Outcome outcome = follow(fleet(), run, {.offsets = &shown_[run.id], .is_keeper = true});
      copied.end = {classify_attempt(outcome.pod), verdict_of(outcome)};
      if (copied.end.verdict == RunEnd::Verdict::succeeded || copied.end.verdict == RunEnd::Verdict::failed)
        copied.end = end_of(outcome, &run);
      if (outcome.is_recorded) continue;
    }
    LogOffsets stored = site_.history->offsets(run.id);
    const Outcome outcome = follow(fleet(), run, {.offsets = &stored, .is_keeper = true, .is_shown = false});
    const auto is_silent = [](const Result& worker) { return worker.may_be_running(); };
    if (std::ranges::any_of(outcome.pod.workers, is_silent))
      throw silence_of(outcome.pod, "not every worker answers");
    if (outcome.is_recorded) {
      recorded_.insert(run.id);
    } else if (!std::ranges::any_of(outcome.pod.workers, &Result::is<NotStarted>)) {
      copied.problem = "make room in " + History::root().string();
    }
  }
  return copied;
}

Event WorkerCalls::answer(const call::Fetch& order) {
  if (order.is_early && !job_.home.empty()) answer(call::Save{.with_results = true});
  event::Fetched all{.has_any = false};
  if (!rules_for(job_, nullptr).keeps_copy) return all;
  Strings remotes;
  const bool is_aside = sets_results_aside() && !order.while_running;
  const auto source_of = [&](const std::string& remote) {
    return is_aside ? aside_path(remote, state_.progress.run.id) : remote;
  };
  if (is_aside && !state_.progress.has_left_tpu) set_results_aside();
  for (const std::string& value : job_.keep.fetch) {
    remotes.push_back(split_upload(value).first);
    if (is_aside) remotes.push_back(source_of(remotes.back()));
  }
  for (const std::string& value : job_.keep.fetch) {
    const auto [remote, folder] = split_upload(value);
    const Fetched fetched =
        fetch_results(fleet(), {.remote = source_of(remote),
                                .folder = folder,
                                .while_running = order.while_running,
                                .also_fetched = remotes,
                                .disks_since = std::max(job_.launched, state_.progress.tpu.acquired)});
    if (!fetched.all_answered) throw silence_of(fetched.outcome.pod, "not every worker answers");
    if (!fetched.problem.empty()) all.problem = fetched.problem;
    if (!fetched.was_found) all.missing = remote;
    all.has_any = all.has_any || fetched.was_found;
  }
  return all;
}

Event WorkerCalls::answer(const call::Mark& order) {
  if (order.is_saved) require_all(fleet().collect(mark_job_request(state_.progress.job, "saved")));
  if (order.is_saved && sets_results_aside())
    require_all(fleet().collect(drop_aside_request(job_.keep.fetch, state_.progress.run.id)));
  require_all(fleet().collect(mark_job_request(state_.progress.job, "ended")));
  if (!order.may_delete_itself) dismiss_pod();
  return event::Done();
}

Event WorkerCalls::answer(const call::Inspect& order) {
  // Every worker counts, whichever the job ran on and whatever size it took the pod for.
  TargetSpec whole = site_.target;
  whole.node = whole.worker = "all";
  whole.tpu_type.clear();
  whole.num_tpu_hosts.reset();
  Site site{site_.loop, site_.provider, site_.connect, site_.observer, whole, site_.connect_timeout};
  greet_pod();
  Fleet everyone(site);
  const RunList found = list_runs(everyone);
  require_all(found.answers);
  event::Inspected others = inspect_runs(found.runs, asker(), state_.end()->at);
  if (!others.successor.empty() && was_queued(jobs_of(job_.address), others.successor, state_.end()->at))
    others.successor.clear();
  if (!others.successor.empty() && state_.in<WindingUp>()->linger_until != 0) dismiss_pod();
  if (const Strings names = neighbours_of(job_.address, folder_); !names.empty())
    others.user = "it has another job: " + join(names, ", ");
  if (state_.is_lingering() || !others.user.empty()) return others;

  const auto ask = [&](const std::string& notice) {
    return everyone.collect(occupants_request(state_.progress.job, notice));
  };
  const PodResult answers = ask("");
  for (const Result& worker : require_all(answers).workers) add_occupants(worker, others);
  if (order.warns && others.shells > 0 && others.user.empty() && others.unfetched.empty() &&
      !others.is_stopped) {
    ask(
        fmt::format("tpu-config: {0} is over, so this TPU will be deleted in five minutes; to keep it: "
                    "tpu-config stop {0}",
                    job_.name));
  }
  return others;
}

Event WorkerCalls::answer(const call::Await& order) {
  const bool is_joining = !state_.in<Waiting>()->has_found_it;
  Forerunner ahead = find_forerunner(job_, jobs_of(job_.address), is_joining);
  if (order.blocks && ahead.is_sure && ahead.answer.state == event::Awaited::State::going_on &&
      ahead.answer.text == state_.progress.needs) {
    wait_for_news(site_.loop, *ahead.stored);
    ahead = find_forerunner(job_, jobs_of(job_.address), is_joining);
  }
  if (ahead.is_sure) return ahead.answer;
  if (order.blocks) site_.loop.sleep(2s);
  Event asked = perform(call::Survey());
  if (std::holds_alternative<event::Surveyed>(asked)) return judge_forerunner(job_, ahead, runs_);
  // A job that has ended may well have deleted its TPU.
  return ahead.stored && is_joining ? Event(ahead.answer) : asked;
}

void WorkerCalls::forbid_namesakes() {
  std::set<std::string> jobs;
  for (const RunRecord& run : runs_) {
    const bool is_other = !run.job.empty() && run.job != state_.progress.job && run.is_called(job_.name);
    if (is_other && run.started < state_.progress.run.began && !has_mark(run, "stopped"))
      jobs.insert(run.job);
  }
  // Should a worker miss it, their keepers still find that a later run has their name.
  for (const std::string& job : fleet_ ? jobs : std::set<std::string>()) fleet_->collect(forbid_request(job));
}

std::optional<Duration> WorkerCalls::grace_of_namesake() const {
  for (const RunRecord& run : runs_) {
    if (run.live() && run.name == job_.name) return run.grace.value_or(job_.steps.spec.grace);
  }
  return std::nullopt;
}

}  // namespace tpu
