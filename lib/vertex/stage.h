#pragma once

#include <map>

#include "config/specs.h"
#include "transfer/uploads.h"

namespace tpu {

/// The setup or the run, as it goes into an image.
struct ImageStage {
  std::string steps;  ///< As one bash text.
  std::vector<Upload> uploads;
  Exclusions exclusions;
  std::string python;  ///< The version that its recipes need, if it matters.
  std::map<std::string, std::string> variables;
  Strings arguments;  ///< For the job's spec; none if they stand in `steps`.
};

/// Reads the files that the specs name, and adds what an image or a job's spec cannot hold to `problems`.
ImageStage plan_stage(const StepSpec& steps, const JobSpec& spec, const Origins& origin, Problems& problems);

}  // namespace tpu
