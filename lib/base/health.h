#pragma once

#include <string>

#include "base/ranges.h"

namespace tpu {

/// What the cloud says of a pod that we were connected to.
struct Health {
  bool known = false;     ///< It answered for every slice.
  Indexes gone;           ///< The slices that are preempted, stopped, deleted or made anew.
  std::string advice;     ///< What became of the first slice that is gone or not ready, and what to do.
  bool has_died = false;  ///< One of those that are gone was preempted.
};

}  // namespace tpu
