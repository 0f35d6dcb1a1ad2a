#pragma once

#include "job/keeper_rules.h"
#include "job/site.h"

namespace tpu {

/// How long a queued request of ours stays valid, and so how long it can outlive us if we are killed.
constexpr Duration kRequestExpiry = std::chrono::minutes(30);

struct Patience {
  Duration limit{};           ///< Zero is none.
  bool for_capacity = false;  ///< Otherwise each zone is asked once.
  bool for_quota = false;
  std::function<void(const std::string&)> on_phase;  ///< Hears what we are waiting for, as that changes.
};

/// Makes sure that the pod is there and ready, as far as `standing` allows, starting from `sight` if it has
/// just been looked at. Throws PodGone, BadInput or std::runtime_error, and then leaves no request of ours
/// waiting.
PodState acquire(Site& site, Standing& standing, const Patience& patience,
                 std::optional<PodState> sight = std::nullopt);

/// For create and --create: with --wait, it keeps asking for capacity that long.
PodState ensure_pod(Site& site);

/// Deletes what the last look found, with some patience for the API. Throws std::runtime_error.
void delete_pod(Site& site, PodState sight);

}  // namespace tpu
