#pragma once

#include <array>

namespace tpu {

/// stdout or stderr: a worker's, a child's or our own. It indexes pairs of things.
enum Channel { kOut = 0, kErr = 1 };
constexpr std::array<Channel, 2> kChannels = {kOut, kErr};

}  // namespace tpu
