#pragma once

#include "gcloud/argv.h"

// The gcloud commands that cost money, and those that end the cost.
namespace tpu {

/// The label on what we make.
constexpr std::string_view kLabelKey = "made-by";
constexpr std::string_view kLabelValue = "tpu-config";

/// The API's spelling: people write v5e-16 for v5litepod-16.
std::string api_type(const std::string& type);
bool asks_for_spot(const CreateSpec& spec);

Strings create_argv(const TpuAddress& tpu, const CreateSpec& spec, Duration expiry);
Strings delete_argv(const TpuAddress& tpu, bool even_if_granted);

}  // namespace tpu
