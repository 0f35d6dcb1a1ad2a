#pragma once

#include <algorithm>

#include "base/duration.h"

namespace tpu {

/// Pauses that double, up to a limit. It reads no clock, so it can be stored and simulated.
struct Backoff {
  Duration first = std::chrono::seconds(1);
  Duration most = std::chrono::minutes(1);
  int tries = 0;

  Duration next() {
    constexpr int kMostDoublings = 20;
    return std::min<Duration>(first * (1 << std::min(tries++, kMostDoublings)), most);
  }
  void reset() { tries = 0; }
};

}  // namespace tpu
