#pragma once

#include "night.h"

// A sweep's night: the real schedule, journal and keeper's table, against a model of a few spot TPUs.

namespace tpu::sweep_night {

using night::Outcome;

Outcome simulate(std::uint64_t seed, bool tells_story = false);

}  // namespace tpu::sweep_night
