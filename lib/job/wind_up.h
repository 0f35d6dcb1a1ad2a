#pragma once

#include "job/keeper.h"

// What follows a kept job: --fetch, and --delete_after.
namespace tpu {

/// Gives the outcome of each --fetch that failed.
std::vector<Outcome> fetch_results(Site& site, const KeepSpec& spec, bool allow_missing);

/// Deletes the job's TPU if that is safe, and says why not otherwise. False if it is still there.
/// Throws std::runtime_error if the cloud or a worker cannot be asked.
bool delete_if_safe(Site& site, const Keeper& keeper);

/// The names of the runs that are live on any worker. Throws std::runtime_error if one does not answer.
Strings live_runs(Site& site);

}  // namespace tpu
