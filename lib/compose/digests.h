#pragma once

#include "compose/composer.h"

namespace tpu {

/// Fills in all that tells a composition from another, given its folder, steps and arguments.
/// Workers and job folders store these digests, so what goes into them must not change.
void add_digests(Composition& composition, const StepSpec& spec);

}  // namespace tpu
