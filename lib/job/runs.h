#pragma once

#include "job/fleet.h"
#include "protocol/records.h"

// Runs that exist: listing, following and stopping them. `wanted` is an id, a name or nothing.
namespace tpu {

/// What the chosen workers remember.
struct RunList {
  PodResult answers;
  std::vector<RunRecord> runs;
};

RunList list_runs(Fleet& fleet);

/// The chosen workers that `run` was meant for.
Workers workers_of(const RunRecord& run, const Fleet& fleet);

struct FollowSpec {
  std::optional<int> tail;
  bool fail_fast = false;
  Duration grace{};
};

Outcome attach(Fleet& fleet, const std::string& wanted, const FollowSpec& spec);

/// Stops a run and waits. A worker is ok only if the run's end there is certain.
Outcome stop_run(Fleet& fleet, const RunRecord& run, Duration grace);
/// One outcome for each run that `wanted` means.
std::vector<Outcome> stop(Fleet& fleet, const std::string& wanted, Duration grace);

}  // namespace tpu
