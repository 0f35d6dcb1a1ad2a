#pragma once

#include <map>
#include <string>

#include "base/text.h"

// What gcloud takes from its own configuration where a command does not say.
namespace tpu {

class Gcloud;

/// Each is empty if it is not set.
struct GcloudDefaults {
  std::string project, zone, account;
};

/// From the CLOUDSDK_ variables, the active configuration and the installation, in that order. It starts no
/// process, and so misses what gcloud learns from the metadata server of a VM. What is pinned comes first.
GcloudDefaults read_gcloud_defaults();
/// gcloud's own answer. Throws std::runtime_error.
GcloudDefaults ask_gcloud_defaults(Gcloud& gcloud);

/// From now on each gcloud that we start keeps to those of `defaults` that are set, to the configuration that
/// is active now, and to the way in which that logs in. Our own environment, and so a hook's, is not changed.
void pin_gcloud(const GcloudDefaults& defaults);
void unpin_gcloud();

/// The variables for a gcloud, or for an ssh that may start one as its proxy.
std::map<std::string, std::string> gcloud_variables();

/// Who gcloud would log in as, and to which service. Pinning the defaults as they are does not change it.
Strings gcloud_identity();

}  // namespace tpu
