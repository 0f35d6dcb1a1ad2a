#pragma once

#include "config/specs.h"

namespace tpu {

/// The profile that --setup names, to be run as under --once.
struct SetupProfile {
  StepSpec steps;
  JobSpec job;
  Origins origin;
};

// The parts that only a verb reads.
// clang-format off
struct ConfigPart { std::string config_file; Strings profile; bool show_config = false; };
struct SetupProfilePart { std::optional<SetupProfile> setup_profile; };
struct AllowMissingPart { bool allow_missing = false; };
struct YesPart { bool yes = false; };
struct ForwardPart { Strings forward; };
struct GcloudOnlyPart { bool gcloud_only = false; };
struct NeedsRsyncPart { bool needs_rsync = false; };
// clang-format on

/// Everything that flags and config files decide. A verb gets a part of it: see requests.h.
struct Settings : Invocation,
                  TargetSpec,
                  CreateSpec,
                  KeepSpec,
                  ImageSpec,
                  ConnectionSpec,
                  StepSpec,
                  JobSpec,
                  OutputSpec,
                  LogSpec,
                  ConfigPart,
                  SetupProfilePart,
                  AllowMissingPart,
                  YesPart,
                  ForwardPart,
                  GcloudOnlyPart,
                  NeedsRsyncPart {
  Strings withheld;  ///< Variables whose value came in a flag.
};

/// The built-in defaults alone.
const Settings& default_settings();

}  // namespace tpu
