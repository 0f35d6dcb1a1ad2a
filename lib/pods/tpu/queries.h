#pragma once

#include "gcloud/client.h"
#include "pods/tpu/state.h"

// Asking gcloud about a TPU whose zone is known.
namespace tpu {

std::vector<Reading> describe(Gcloud& gcloud, const TpuAddress& tpu, Resource kind, const Strings& names);
std::vector<PodState> states_of(const std::vector<Reading>& readings);

/// Of the whole pod, in rank order. Throws PodGone or std::runtime_error.
Strings internal_addresses(Gcloud& gcloud, const TpuAddress& tpu, const Pod& pod);

/// A slice that gcloud cannot describe is not called gone.
[[nodiscard]] Loop::Pending ask_health(Gcloud& gcloud, const TpuAddress& tpu,
                                       const std::vector<Slice>& slices,
                                       const std::function<void(const Health&)>& done);

}  // namespace tpu
