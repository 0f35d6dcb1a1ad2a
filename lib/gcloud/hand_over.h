#pragma once

#include "gcloud/client.h"
#include "ssh/pod.h"

namespace tpu {

/// gcloud handed over no route for a plain run, so it failed or ran the command itself.
struct GcloudRanIt {
  Captured result;
};

/// Lets gcloud do what it is good at (credentials, keys, addresses, IAP) and takes the ssh commands
/// that it would have run. For a plain run, `plain_command` is the string, so that gcloud is started
/// exactly as --debug shows; otherwise it gets "true", which is harmless if it bypasses our link.
Pod hand_over(Gcloud& gcloud, const std::optional<std::string>& plain_command);

}  // namespace tpu
