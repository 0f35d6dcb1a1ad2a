#pragma once

#include "gcloud/argv.h"
#include "gcloud/client.h"
#include "gcloud/description.h"
#include "pods/provider.h"

// What a TPU's state means for us. Each function throws if gcloud fails, unless it says otherwise.
namespace tpu {

/// One that does not exist is an answer, not a failure.
std::vector<Description> describe(Gcloud& gcloud, const TpuAddress& tpu, Resource kind, const Strings& names);
Description describe_target(Gcloud& gcloud, const TpuAddress& tpu);

/// Throws PodGone, or std::runtime_error if it may yet become ready.
void require_ready(const Description& description, const std::string& name);

/// Polls until the target is ready or --wait runs out, telling `on_state` each state. Each time,
/// `locate` may first move `tpu` to another zone.
Description wait_until_ready(Gcloud& gcloud, const TpuAddress& tpu, const std::function<void()>& locate,
                             const std::function<void(const std::string& state)>& on_state);

/// Of the whole pod, in rank order.
Strings internal_addresses(Gcloud& gcloud, const TpuAddress& tpu, const Pod& pod);

/// Never throws for gcloud: a slice that it cannot describe is not called gone.
[[nodiscard]] Loop::Pending ask_health(Gcloud& gcloud, const TpuAddress& tpu,
                                       const std::vector<Slice>& slices,
                                       const std::function<void(const Health&)>& done);

}  // namespace tpu
