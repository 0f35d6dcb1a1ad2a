#pragma once

#include "fleet.h"
#include "run/records.h"

// What runs, attach, stop and --name share.
namespace tpu {

/// The runs that the chosen workers remember, asked for on construction.
struct Recorded {
  Recorded(Context& context, Fleet& fleet);

  PodResult answers;
  std::vector<RunRecord> runs;
};

/// The id or name that attach or stop was given; a profile's `name` serves too.
std::string wanted_run(const Settings& settings);

/// The chosen workers that `run` was meant for.
Routes routes_of(const RunRecord& run, const Fleet& fleet);

/// Stops a run and waits. Gives success only if its end is certain on every worker.
int stop_run(Context& context, Fleet& fleet, const RunRecord& run);

}  // namespace tpu
