// What status, logs and fetch do once a job has been found in its bucket.
#include <fmt/format.h>
#include <sys/stat.h>

#include <set>

#include "bucket.h"
#include "companion/stored_results.h"
#include "exit_status.h"
#include "job/inspect.h"
#include "jobs.h"
#include "report/inspection.h"
#include "report/json_events.h"
#include "sweep.h"

namespace tpu {
namespace {

void announce_home(Context& context, const std::string& home) {
  const Strings& files = context.invocation.files_read;
  context.console.say("tpu-config: " + home + (files.empty() ? "" : " (read " + join(files, ", ") + ")"));
}

/// The API is asked unless the job's end says that the TPU has gone, or a keeper is watching it.
JobStatus status_in_bucket(BucketJob& found, const StoredJob& stored) {
  using Tpu = JobStatus::Tpu;
  const Standing& standing = found.standing();
  JobStatus status = status_by_folder(stored);
  status.word = {standing.record.keeper, standing.record.written, standing.has_keeper};
  const JobTpu& tpu = stored.state.progress.tpu;
  if (standing.has_keeper && !stored.has_ended() && !tpu.id.empty() && !tpu.is_gone) {
    status.tpu = Tpu::billing;
  } else if (const auto pod =
                 status.tpu == Tpu::absent && !standing.is_pods_word ? std::nullopt : found.observe()) {
    show_pod_state(*pod, status);
  }
  if (standing.has_pod_deleted_itself() && status.tpu == Tpu::absent)
    status.deleted = standing.runs.back().tpu_at;
  const StoredRun* last = standing.pick(std::nullopt);
  if (last == nullptr || last->run.id != stored.state.progress.run.id) return status;
  const bool is_tpu_gone = status.tpu == Tpu::absent || status.tpu == Tpu::dead;
  if (last->has_ended()) {
    const bool is_in_doubt = last->result().all_ok() && !last->is_settled && !is_setup(last->run);
    status.run_state = is_in_doubt ? "exit 0, which may have been a preemption" : state_of_run(last->run);
  } else if (is_tpu_gone) {
    status.run_state = "cut off with its TPU";
  } else if (status.tpu == Tpu::billing) {
    status.run_state = "running";
  }
  return status;
}

std::string page_from_bucket(Context& context, BucketJob& found, std::optional<int> attempt) {
  const Standing& standing = found.standing();
  const StoredJob stored{JobFolder("/"), found.job(), standing.state};
  const StoredRun* shown = attempt ? &found.require_run(attempt) : standing.pick(std::nullopt);
  const JobStatus status = status_in_bucket(found, stored);
  Sighting sighting{.is_from_history = true};
  std::vector<Vitals> workers;
  if (shown != nullptr) {
    constexpr int kLastLines = 20;
    sighting.run = found.copy_logs({*shown}, kLastLines);
    workers = read_status(found.site(), sighting).workers;
  }
  // The history takes a worker that it saw running for lost.
  const bool is_running = shown == standing.pick(std::nullopt) && stored.state.end() == nullptr &&
                          (status.run_state == "running" || status.run_state.empty());
  for (Vitals& worker : workers) {
    const auto record = shown->run.workers.find(worker.record.result.id.rank);
    if (!is_running || record == shown->run.workers.end() || !record->second.live()) continue;
    worker.record = record->second;
    worker.record.result.elapsed = Duration(std::max<UnixMs>(unix_now() - shown->run.started, 0));
  }
  std::vector<PastRun> attempts;
  for (const StoredRun& one : standing.runs) {
    if (!is_setup(one.run)) attempts.push_back({one.run, standing.verdict_on(one)});
  }

  std::string text;
  if (context.wants_json()) {
    text = job_status_events(status);
    for (const PastRun& past : attempts) text += attempt_event(past);
    for (const Vitals& worker : workers) text += status_event(sighting.run, worker);
    return text;
  }
  text = join(job_status_lines(status), "\n") + "\n";
  if (standing.is_pods_word) text += "the pod wrote that itself, as it had not heard from its keeper\n";
  const size_t width = context.page_width();
  if (shown != nullptr) text += "\n" + format_status(sighting.run, workers, width);
  if (attempts.size() > 1) text += "\n" + format_attempts(attempts);
  return text;
}

/// A bucket that fails for a while does not end --follow. False if there is nothing more to follow.
bool read_again(Context& context, BucketJob& found, const std::function<void()>& then) {
  for (Backoff pauses{.first = kBucketPoll};;) {
    context.loop.sleep(pauses.next());
    try {
      if (!found.refresh()) {
        context.console.say("another job has taken " + found.job().home + " over");
        return false;
      }
      then();
      return true;
    } catch (const StorageError& error) {
      if (error.kind != StorageError::Kind::passing) throw;
      if (pauses.tries == 1) context.report.on_notice(std::string(error.what()) + "; trying again");
    }
  }
}

/// From the run that is the latest now, or the attempt that is asked for, to the job's end.
int follow_logs_in_bucket(Context& context, BucketJob& found, LogSpec spec, bool wants_setup) {
  const StoredRun* first = found.standing().pick(spec.attempt, wants_setup);
  const UnixMs since = first != nullptr ? first->run.started : 0;
  std::map<std::string, LogOffsets> shown;
  std::set<std::string> finished;
  bool goes_on = true;
  bool has_reader = true;
  const auto show_news = [&] {
    goes_on = found.goes_on();
    const std::vector<StoredRun>& runs = found.standing().runs;
    for (const StoredRun& stored : runs) {
      const RunRecord& run = stored.run;
      if (run.started < since || finished.contains(run.id) ||
          (spec.attempt && run.attempt != *spec.attempt) || (wants_setup && !is_setup(run)))
        continue;
      // The chosen workers may be the last to write.
      if (goes_on && !stored.has_ended() && workers_in_history(run, found.site().target).empty()) continue;
      const bool is_last = !goes_on || stored.has_ended() || &stored != &runs.back();
      const bool is_first_look = !shown.contains(run.id) && run.started == since;
      LogSpec part = spec;
      if (!is_first_look) part.tail.reset();
      const RunRecord known = found.copy_logs({stored}, part.grep.empty() ? part.tail : std::nullopt);
      if (!shown.contains(run.id) && !is_first_look)
        context.console.say(
            fmt::format("{}attempt {}: {}", is_setup(run) ? "the setup of " : "", run.attempt, run.id));
      has_reader = has_reader && show_more_logs(found.site(), known, part, is_last, shown[run.id]);
      if (is_last) finished.insert(run.id);
      if (is_last && spec.attempt && is_setup(run) == wants_setup) goes_on = false;
    }
  };
  show_news();
  while (goes_on && has_reader && read_again(context, found, show_news)) {
  }
  if (!has_reader) return kReaderLeft;
  if (shown.empty()) found.require_run(spec.attempt, wants_setup);
  return context.conclude({});
}

/// What has arrived since `began`, for the JSON.
TransferTotals arrivals_in(const fs::path& folder, UnixMs began) {
  TransferTotals totals;
  std::error_code none;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, none)) {
    struct stat info {};
    if (lstat(entry.path().c_str(), &info) != 0 || !S_ISREG(info.st_mode) || info.st_ctime < began / 1000)
      continue;
    ++totals.files;
    totals.bytes += static_cast<std::uint64_t>(info.st_size);
  }
  return totals;
}

}  // namespace

int status_from_bucket(Context& context, const StatusRequest& request, HomeRecord record) {
  if (is_sweep(record.job)) return status_of_sweep_in_bucket(context, request, std::move(record));
  announce_home(context, record.job.home);
  BucketJob found(context, std::move(record), request);
  const auto show = [&] { context.console.write(kOut, page_from_bucket(context, found, request.attempt)); };
  show();
  while (request.follow && context.writer.failure() != EPIPE && found.goes_on() &&
         read_again(context, found, show)) {
  }
  return context.writer.failure() == EPIPE ? kReaderLeft : kSuccess;
}

int logs_from_bucket(Context& context, const LogsRequest& request, HomeRecord record) {
  if (is_sweep(record.job)) refuse_logs_without_point(record.job);
  announce_home(context, record.job.home);
  const bool wants_setup = request.wanted_run() == setup_name(record.job.name);
  BucketJob found(context, std::move(record), request);
  if (request.follow && !found.standing().state.is_over())
    return follow_logs_in_bucket(context, found, request, wants_setup);

  const StoredRun& wanted = found.require_run(request.attempt, wants_setup);
  Sighting sighting{.is_from_history = true};
  std::vector<StoredRun> runs;
  for (const StoredRun& earlier : found.standing().runs) {
    if (request.grep.empty() || request.attempt || wants_setup || &earlier == &wanted) break;
    if (is_setup(earlier.run)) continue;
    runs.push_back(earlier);
    sighting.earlier.push_back(earlier.run);
  }
  runs.push_back(wanted);
  sighting.run = found.copy_logs(runs, request.grep.empty() ? request.tail : std::nullopt);
  if (is_setup(wanted.run) && !wants_setup) {
    context.console.say(fmt::format("{} is the setup of attempt {}, and not the job itself", wanted.run.id,
                                    wanted.run.attempt));
  }
  const Outcome outcome = show_logs(found.site(), sighting, request);
  if (outcome.pod.end == PodResult::End::reader_left) return kReaderLeft;
  if (!wanted.has_ended())
    context.console.say("that is what its workers have copied so far, up to a minute behind");
  return context.conclude(outcome);
}

int attach_from_bucket(Context& context, const AttachRequest& request, HomeRecord record) {
  if (is_sweep(record.job)) refuse_logs_without_point(record.job);
  announce_home(context, record.job.home);
  BucketJob found(context, std::move(record), request);
  LogSpec spec;
  spec.tail = request.tail;
  int status = kSuccess;
  if (!ends_in_time(context, request,
                    [&] { status = follow_logs_in_bucket(context, found, spec, /*wants_setup=*/false); })) {
    context.console.say("left the job as it is; to end it: tpu-config stop " + found.job().name);
    return kTimedOut;
  }
  // A job that has lost its keeper has no outcome yet.
  return status != kSuccess ? status : exit_status_of(found.standing().state).value_or(kNotReached);
}

int logs_from_home(Context& context, const LogsRequest& request, const std::string& home) {
  Storage storage(context.loop, context.report);
  std::optional<HomeRecord> record = read_home(storage, home);
  if (!record) throw BadInput(home + " has no job yet");
  return logs_from_bucket(context, request, std::move(*record));
}

int fetch_from_home(Context& context, const FetchRequest& request, const std::string& home,
                    const std::string& remote, const fs::path& folder) {
  announce_home(context, home);
  if (request.origin.is_flag("parallel")) context.warn("--parallel has no effect on a copy from the bucket");
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw BadInput(fmt::format("cannot make the folder {}: {}", folder.string(), error.message()));
  const Indexes slices = parse_ranges(request.node);
  Indexes lacking = parse_ranges(request.worker);
  const auto is_chosen = [&slices, indexes = lacking](const WorkerId& id) {
    return (slices.empty() || slices.contains(id.slice)) && (indexes.empty() || indexes.contains(id.worker));
  };
  Storage storage(context.loop, context.report);
  const UnixMs began = unix_now();
  const StoredResults results = copy_stored_results(storage, home, remote, folder, is_chosen);
  for (const WorkerId& id : results.workers) {
    lacking.erase(id.worker);
    if (!context.wants_json()) continue;
    Result result{.id = id, .ending = Exited()};
    result.transferred = arrivals_in(folder / id.file_name(), began);
    context.console.write(kOut, fetch_event(result));
  }
  if (!results.workers.empty()) {
    context.console.say(fmt::format("fetched {} of {}, as it was saved at {}", remote,
                                    label_of(results.workers),
                                    format_local(results.saved_at, "%b %d %H:%M")));
  }
  std::string problem = results.problem;
  if (results.workers.empty()) {
    problem = fmt::format(
        "{} has no {}{}; {}", home, remote, slices.empty() && lacking.empty() ? "" : " of those workers",
        results.names.empty() ? "only what --fetch names is saved there, at --fetch_every and at the end"
                              : "it has " + join(results.names, ", "));
  } else if (problem.empty() && !lacking.empty() && !request.allow_missing) {
    problem = fmt::format("[{}] saved no {}; if only some workers should have it, add: --allow_missing",
                          format_ranges(lacking), remote);
  }
  if (problem.empty()) return kSuccess;
  context.complain(problem, kFailed);
  return kFailed;
}

}  // namespace tpu
