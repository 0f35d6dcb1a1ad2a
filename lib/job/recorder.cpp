#include "job/recorder.h"

#include <fmt/format.h>

namespace tpu {
namespace {

bool goes_on(const Result& worker) {
  return worker.is<Detached>() || (worker.is<Halted>() && worker.may_be_running());
}

/// "timed out" and "failed" alone do not tell these from --timeout and from the script's own failure.
std::string_view limit_behind(Halted::Cause cause) {
  if (cause == Halted::Cause::stalled) return ", by --stall_timeout";
  return cause == Halted::Cause::matched ? ", by --fail_on" : "";
}

}  // namespace

std::string verdict_of(const Outcome& outcome) {
  const std::vector<Result>& workers = outcome.pod.workers;
  if (!outcome.pod.health.gone.empty()) return "the TPU was lost";
  if (std::ranges::any_of(workers, goes_on)) return "";
  for (const Status status :
       {Status::timed_out, Status::failed, Status::lost, Status::unreachable, Status::stopped}) {
    const auto worker = std::ranges::find(workers, status, &Result::status);
    if (worker == workers.end()) continue;
    const auto* halted = std::get_if<Halted>(&worker->ending);
    return fmt::format("{} on {}{}", outcome_name(*worker), label_of({worker->id}),
                       halted != nullptr ? limit_behind(halted->cause) : "");
  }
  return "succeeded";
}

void Recorder::attempt(const std::function<void(const History&)>& write) {
  if (has_failed_ || site_.history == nullptr || run_.name.empty()) return;
  try {
    write(*site_.history);
  } catch (const std::runtime_error& error) {
    has_failed_ = true;
    site_.observer.on_notice(std::string("tpu-config: warning: this run is not kept in the history: ") +
                             error.what());
  }
}

/// Another client, or an earlier one, may have seen other workers or the end.
PastRun Recorder::known_so_far(const Workers& workers) const {
  PastRun past = site_.history->find(run_.id).value_or(PastRun{run_});
  for (const auto& [rank, worker] : run_.workers) {
    if (!worker.live()) past.run.workers[rank] = worker;
  }
  for (const WorkerId& id : workers)
    past.run.workers.try_emplace(id.rank, WorkerRecord{WorkerRecord::State::running, {id}});
  return past;
}

void Recorder::add(const Workers& workers, size_t index, const Chunk& chunk) {
  attempt([&](const History& history) {
    if (!has_entry_) history.save(known_so_far(workers));
    has_entry_ = true;
    history.add_output(run_, workers[index].rank, chunk);
  });
}

void Recorder::conclude(Outcome& outcome) {
  if (std::ranges::all_of(outcome.pod.workers, &Result::is<NotStarted>)) return;
  attempt([&](const History& history) {
    PastRun past = known_so_far(ids_of(outcome.pod.workers));
    for (const Result& worker : outcome.pod.workers) {
      if (!goes_on(worker)) past.run.workers[worker.id.rank] = {WorkerRecord::State::ended, worker};
    }
    // Of an attempt, only its keeper can tell.
    if (past.verdict.empty() && run_.job.empty()) past.verdict = verdict_of(outcome);
    history.save(past);
  });
  outcome.is_recorded = !has_failed_;
}

}  // namespace tpu
