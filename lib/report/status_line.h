#pragma once

#include "run/events.h"

namespace tpu {

/// "28 done, 3 running, 1 failed | 48s | waiting for [5,17-18]".
std::string status_text(const std::vector<Activity>& workers, Clock::duration elapsed);

/// What holds things up, for a log with no status line; empty while scripts simply run.
std::string delay_text(const std::vector<Activity>& workers);

}  // namespace tpu
