#include "jobs.h"

#include "exit_status.h"
#include "gcloud/defaults.h"
#include "job/runs.h"
#include "report/run_list.h"

namespace tpu {
namespace {

int status_of_end(JobEnd::Kind kind) {
  using enum JobEnd::Kind;
  switch (kind) {
    case succeeded:
      return kSuccess;
    case failed:
      return kFailed;
    case timed_out:
    case deadline:
      return kTimedOut;
    case pod_lost:
      return kGone;
    case worker_lost:
    case not_reached:
      return kNotReached;
    case bad_input:
    case turned_away:
      return kBadInput;
    case stopped:
    case replaced:
    case deleted:
      break;
  }
  return kInterrupted;
}

int status_of_results(Results::Status status) {
  using enum Results::Status;
  if (status == absent || status == incomplete) return kFailed;
  if (status == out_of_reach) return kNotReached;
  if (status == stopped) return kInterrupted;
  return status == lost ? kGone : kSuccess;
}

}  // namespace

std::optional<int> exit_status_of(const KeeperState& state) {
  if (!state.is_over()) return std::nullopt;
  if (const int status = status_of_end(state.end()->kind)) return status;
  if (const int status = status_of_results(state.progress.results.status)) return status;
  if (!state.progress.bucket_problem.empty()) return kNotReached;
  const auto* ended = state.in<Ended>();
  return ended != nullptr && ended->has_failed_to_delete ? kNotReached : kSuccess;
}

bool was_launched_on(const Job& job, const TargetSpec& target, PodAddress pod) {
  if (target.project.empty() && job.target.project.empty()) pod.project = job.address.project;
  if (target.tpu_zone.empty() && job.target.tpu_zone.empty() && target.region.empty()) pod.places.clear();
  return job.address.is_same_pod(pod);
}

std::vector<StoredJob> find_jobs(const TargetSpec& target, const std::string& wanted) {
  const PodAddress pod = address_of(target);
  std::vector<StoredJob> here, elsewhere;
  for (StoredJob& stored : pod.names.empty() ? std::vector<StoredJob>() : jobs_named_like(pod)) {
    if (!wanted.empty() && !stored.is_called(wanted)) continue;

    if (stored.job.address.is_same_pod(pod)) {
      here.push_back(std::move(stored));
    } else if (!stored.has_ended() && was_launched_on(stored.job, target, pod)) {
      elsewhere.push_back(std::move(stored));
    }
  }
  return elsewhere.empty() || !std::ranges::all_of(here, &StoredJob::has_ended) ? here : elsewhere;
}

std::function<UnixMs(const std::string&)> launch_times(const TargetSpec& target) {
  return [&target](const std::string& name) {
    const std::vector<StoredJob> jobs = find_jobs(target, name);
    return jobs.empty() ? 0 : jobs.back().job.launched;
  };
}

const StoredJob& most_relevant(const std::vector<StoredJob>& jobs) {
  const auto going = std::ranges::find_if(jobs.rbegin(), jobs.rend(),
                                          [](const StoredJob& stored) { return !stored.state.is_over(); });
  return going != jobs.rend() ? *going : jobs.back();
}

void aim_at(Context& context, const Job& job, TargetSpec target, const ConnectionSpec& connection) {
  if (!target.hosts.empty()) return;
  GcloudDefaults defaults = read_gcloud_defaults();
  defaults.project = job.address.project;
  if (job.target.tpu_zone.empty() && job.target.region.empty() && !job.address.places.empty())
    defaults.zone = job.address.places.front();
  pin_gcloud(defaults);
  target.tpu_zone = job.target.tpu_zone;
  target.fallback_zone = job.target.fallback_zone;
  context.set_site(
      {.target = target, .create = job.create, .connection = connection, .settle = job.keep.settle});
}

bool awaits_pod(const std::vector<StoredJob>& jobs) {
  return std::ranges::any_of(jobs, [](const StoredJob& stored) {
    const auto* acquiring = stored.state.in<Acquiring>();
    return stored.keeper != 0 && acquiring != nullptr && acquiring->has_heard;
  });
}

Sighting find_run_of(Site& site, const StoredJob*& job, const std::string& wanted,
                     std::optional<int> attempt) {
  if (job == nullptr) return find_run(site, wanted, attempt);
  const std::string& id = job->state.progress.job;
  if (awaits_pod({*job})) return recall_run(site, id, attempt);
  site.provider.expect_it_gone();
  if (!job->state.is_over() || wanted != job->job.name)
    return find_run(site, id, attempt, /*may_be_ahead=*/true);
  Sighting found = find_run(site, wanted, attempt, /*may_be_ahead=*/true);
  if (found.run.job == id) return found;
  if (found.run.started > job->job.launched) {
    job = nullptr;
    return found;
  }
  const bool is_on_pod = std::ranges::count(found.list.runs, id, &RunRecord::job) != 0;
  if (is_on_pod) return find_run(site, id, attempt, /*may_be_ahead=*/true);
  Sighting recalled = recall_run(site, id, attempt);
  recalled.fleet = std::move(found.fleet);
  recalled.list = std::move(found.list);
  return recalled;
}

void hurry(Context& context) {
  Site& site = context.site();
  site.is_hurried = !context.invocation.origin.is_given("connect_timeout");
  site.provider.accept_missing_workers();
}

bool ends_in_time(Context& context, const AttachRequest& request, const std::function<void()>& follow) {
  struct TimeUp {};
  try {
    const Loop::Pending limit =
        request.has_limit() ? context.loop.after(request.timeout, [] { throw TimeUp(); }) : nullptr;
    follow();
    return true;
  } catch (const TimeUp&) {
    return false;
  }
}

JobStatus status_by_folder(const StoredJob& stored) {
  using Tpu = JobStatus::Tpu;
  JobStatus status{.stored = stored,
                   .now = unix_now(),
                   .exit_status = exit_status_of(stored.state),
                   .deleted = pod_note(stored.job.address, "deleted"),
                   .other_work = neighbours_of(stored.job.address, stored.folder.path())};
  const auto* ended = stored.state.in<Ended>();
  if (ended == nullptr) {
    const JobTpu& tpu = stored.state.progress.tpu;
    if (stored.keeper != 0 && !tpu.id.empty() && !tpu.is_gone) status.tpu = Tpu::billing;
    return status;
  }
  switch (ended->tpu) {
    case Ended::Tpu::none:
      if (!ended->why.empty()) break;  // The cloud never answered.
      [[fallthrough]];
    case Ended::Tpu::deleted:
    case Ended::Tpu::gone:
      status.tpu = Tpu::absent;
      break;
    case Ended::Tpu::left:
    case Ended::Tpu::handed_over:
      status.tpu = stored.state.progress.tpu.id.empty() ? Tpu::coming : Tpu::billing;
      break;
    case Ended::Tpu::left_dead:
      status.tpu = Tpu::dead;
      status.tpu_text = ended->why;
      break;
    case Ended::Tpu::unknown:
      break;
  }
  return status;
}

void show_pod_state(const PodState& pod, JobStatus& status) {
  using enum PodState::Phase;
  using Tpu = JobStatus::Tpu;
  const StoredJob& stored = status.stored;
  status.tpu_text = pod.text;
  switch (pod.phase) {
    case ready:
      status.tpu = Tpu::billing;
      break;
    case coming:
      status.tpu = stored.state.progress.tpu.id.empty() ? Tpu::coming : Tpu::billing;
      break;
    case queued:
      status.tpu = status.has_keeper() ? Tpu::absent : Tpu::coming;
      break;
    case unknown:
      status.tpu = Tpu::unknown;
      break;
    case leaving:
    case absent:
      status.tpu = Tpu::absent;
      break;
    case stopped:
    case failed:
    case dead:
    case expired:
      status.tpu = Tpu::dead;
      break;
  }
}

std::string state_of_run(const RunRecord& run) {
  if (run.live()) return "running";
  const auto is_amiss = [](const auto& worker) { return worker.second.result.status() != Status::ok; };
  const auto amiss = std::ranges::find_if(run.workers, is_amiss);
  if (amiss != run.workers.end()) return state_name(amiss->second);
  const auto got_term = [](const auto& worker) { return worker.second.result.signalled; };
  return std::ranges::any_of(run.workers, got_term) ? "exit 0 after a TERM, as at a preemption" : "succeeded";
}

Strings live_runs(Site& site) {
  Fleet fleet(site);
  const PodResult answers = fleet.collect(fleet.everyone(), list_request());
  if (!answers.all_ok())
    throw std::runtime_error("not every worker answers, so it is not known whether a run is live");
  Strings names;
  for (const RunRecord& run : parse_records(answers.workers)) {
    if (run.live()) names.push_back(run.name.empty() ? run.id : run.name);
  }
  return names;
}

void tell_what_is_left(Context& context, const StoredJob& stored) {
  JobStatus status = status_by_folder(stored);
  const Progress& progress = stored.state.progress;
  const Ended& ended = *stored.state.in<Ended>();
  if (progress.results.status != Results::Status::pending ||
      (progress.attempt > 0 && !stored.job.keep.fetch.empty()))
    context.console.say(describe_results(status));
  if (!ended.is_halted) {
    context.console.say(
        "the job's end could not be confirmed; when the workers answer again, use tpu-config stop " +
        stored.job.name);
  }
  const bool had_none = ended.tpu == Ended::Tpu::none && !progress.tpu.is_made;
  if (had_none || ended.end.kind == JobEnd::Kind::deleted || ended.end.kind == JobEnd::Kind::replaced) return;
  // Advice to delete must not cost someone else's run.
  if (status.tpu == JobStatus::Tpu::billing && status.other_work.empty() && ended.is_halted &&
      !progress.run.id.empty()) {
    Site hurried = context.site();
    hurried.is_hurried = true;
    try {
      status.other_work = live_runs(hurried);
    } catch (const std::runtime_error& error) {
      context.report.on_detail(error.what());
    }
  }
  context.console.say(describe_tpu(status));
}

}  // namespace tpu
