#pragma once

#include "compose/composer.h"
#include "compose/steps.h"
#include "support.h"

namespace tpu {

/// Throws BadInput with every problem.
inline Composition composition_for(const Strings& argv) {
  const Settings settings = settings_from(argv);
  Problems problems;
  const std::vector<Step> steps = gather_steps(settings, problems);
  problems.throw_if_any();
  return compose(steps, settings, !settings.upload.empty());
}

}  // namespace tpu
