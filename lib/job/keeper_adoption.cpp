// How a Keeper takes over the job of one that was killed.
#include <fmt/format.h>

#include "job/keeper.h"
#include "job/launch.h"
#include "job/snapshot.h"

namespace tpu {

using namespace std::chrono_literals;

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

}  // namespace tpu
