#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "base/text.h"

// A night: the keeper's real table against a model of the cloud and the workers, with seeded faults.

namespace tpu::night {

struct Outcome {
  std::string breach;              ///< The first rule that was broken, if any was.
  std::set<std::string> occurred;  ///< See all_that_can_occur.
  std::string story;
};

/// The same seed always gives the same night. Writing its story makes it far slower.
Outcome simulate(std::uint64_t seed, bool tells_story = false);

/// The names of all faults, of the ends of a job and of what can become of its TPU.
Strings all_that_can_occur();

}  // namespace tpu::night
