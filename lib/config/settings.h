#pragma once

#include "config/specs.h"

namespace tpu {

/// Everything that flags and config files decide. Only config, manual and app see it whole.
struct Settings : TargetSpec,
                  CreateSpec,
                  KeepSpec,
                  ImageSpec,
                  ConnectionSpec,
                  StepSpec,
                  JobSpec,
                  OutputSpec,
                  LogSpec {
  bool allow_missing = false, yes = false;
  std::string config_file;
  Strings profile;
  bool debug = false, show_config = false, help = false, version = false;

  Strings operands;         ///< The verb's own words.
  Strings files_read;       ///< Config files, in the order they were merged.
  bool incomplete = false;  ///< A config file could not be read, so what is missing may be in it.
  Strings withheld;         ///< Variables whose value came in a flag.
  Origins origin;

  /// The id or name that a verb was given; a profile's `name` serves too.
  std::string wanted_run() const { return operands.empty() ? name : operands.front(); }
};

}  // namespace tpu
