#pragma once

#include "base/errors.h"
#include "gcloud/argv.h"
#include "gcloud/description.h"

// The gcloud commands that cost money, and those that end the cost.
namespace tpu {

/// The label on what we make.
constexpr std::string_view kLabelKey = "made-by";
constexpr std::string_view kLabelValue = "tpu-config";
/// Only gcloud alpha shows a provisioning model, so what we make with one says it in this label too.
constexpr std::string_view kPricingLabel = "tpu-config-pricing";

/// The API's spelling: people write v5e-16 for v5litepod-16.
std::string api_type(const std::string& type);
/// "v4-256" for V4 or v4, and 4x4x8. Empty if either is not that.
std::string type_of_topology(std::string generation, const std::string& topology);
Pricing pricing_asked(const CreateSpec& spec);

/// Adds what gcloud or the service would refuse, which must be known before a dead TPU is deleted.
void check_creation(const TpuAddress& tpu, const CreateSpec& spec, Problems& problems);

Strings create_argv(TpuAddress tpu, const CreateSpec& spec, Duration expiry);
Strings delete_argv(const TpuAddress& tpu, bool even_if_granted);

}  // namespace tpu
