#pragma once

#include "compose/step.h"
#include "config/specs.h"

namespace tpu {

/// What earlier releases hashed for --once. A worker that finds no stamp of today's looks for one of
/// these, and converts it.
struct OldStamp {
  std::string script;
  std::string content;
};

/// For steps that start in `folder`. Empty if no old stamp can stand for them, as a recipe was revised.
OldStamp old_stamp(std::vector<Step> steps, const StepSpec& spec, const std::string& folder);

}  // namespace tpu
