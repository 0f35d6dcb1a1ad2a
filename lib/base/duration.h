#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace tpu {

using Duration = std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;

/// Reads "90", "1.5s", "500ms", "10m", "1h30m" or "2d". Throws BadInput.
Duration parse_duration(std::string_view text);
/// The exact value, as parse_duration reads it.
std::string format_duration(Duration duration);
/// Rounded for people: "0.4s", "48s", "3m05s", "2h10m".
std::string format_elapsed(Clock::duration elapsed);
double to_seconds(Clock::duration duration);

}  // namespace tpu
