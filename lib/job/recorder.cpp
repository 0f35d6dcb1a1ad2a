#include "job/recorder.h"

#include <fmt/format.h>

#include <utility>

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

Recorder::Recorder(Site& site, const RunRecord& run, bool is_excerpt)
    : site_(site), run_(run), is_excerpt_(is_excerpt || site.history == nullptr) {
  if (!is_excerpt_) site_.observer.on_run(&run_, site_.history);
}

Recorder::~Recorder() {
  if (!is_excerpt_) site_.observer.on_run(nullptr, nullptr);
}

bool Recorder::attempt(const std::function<void(const History&)>& write) {
  if (site_.history == nullptr || run_.name.empty()) return true;
  try {
    write(*site_.history);
    return true;
  } catch (const std::runtime_error& error) {
    if (!std::exchange(has_warned_, true))
      site_.observer.on_notice(std::string("tpu-config: warning: this run is not kept in the history: ") +
                               error.what());
    return false;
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

void Recorder::start_at(const LogOffsets& offsets) {
  is_start_known_ = true;
  for (const auto& [rank, places] : offsets) {
    for (const Channel channel : kChannels) reached_[{rank, channel}] = places[channel];
  }
}

void Recorder::add(const Workers& workers, size_t index, const Chunk& chunk) {
  if (site_.history == nullptr || run_.name.empty() || chunk.bytes.empty()) return;
  const int rank = workers[index].rank;
  std::uint64_t& reached =
      reached_.try_emplace({rank, chunk.channel}, is_start_known_ ? 0 : chunk.offset).first->second;
  const std::uint64_t expected = std::exchange(reached, chunk.offset + chunk.bytes.size());
  const bool is_written = attempt([&](const History& history) {
    if (!writer_) {
      history.save(known_so_far(workers));
      writer_.emplace(history.log_writer(run_));
    }
    if (chunk.offset > expected) writer_->skip(rank, chunk.channel, expected, chunk.offset);
    writer_->add(rank, chunk);
  });
  // Someone may have deleted the folder.
  if (!is_written && !site_.history->find(run_.id)) writer_.reset();
}

bool Recorder::has_stored_all() const {
  if (site_.history == nullptr || run_.name.empty()) return true;
  LogOffsets stored = site_.history->offsets(run_.id);
  return std::ranges::all_of(reached_, [&](const auto& stream) {
    return stored[stream.first.first][stream.first.second] >= stream.second;
  });
}

void Recorder::conclude(Outcome& outcome) {
  if (std::ranges::all_of(outcome.pod.workers, &Result::is<NotStarted>)) {
    // Of a run that is being followed, a worker out of reach may have anything.
    outcome.is_recorded = run_.workers.empty() || !outcome.pod.any(Status::unreachable);
    return;
  }
  const bool is_saved = attempt([&](const History& history) {
    PastRun past = known_so_far(ids_of(outcome.pod.workers));
    for (const Result& worker : outcome.pod.workers) {
      if (!goes_on(worker)) past.run.workers[worker.id.rank] = {WorkerRecord::State::ended, worker};
    }
    // Of an attempt, only its keeper can tell.
    if (past.verdict.empty() && run_.job.empty()) past.verdict = verdict_of(outcome);
    history.save(past);
  });
  const auto has_more = [&](const Result& worker) {
    return worker.is<Detached>() || worker.may_be_running() ||
           (worker.output == Output::end_not_fetched && !worker.is<Lost>()) ||
           (worker.status() == Status::unreachable && !run_.workers.empty());
  };
  outcome.is_recorded = is_saved && std::ranges::none_of(outcome.pod.workers, has_more) && has_stored_all();
}

}  // namespace tpu
