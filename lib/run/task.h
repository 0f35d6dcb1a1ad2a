#pragma once

#include "base/duration.h"
#include "ssh/rsync.h"

namespace tpu {

/// What each chosen worker is to do.
struct Task {
  enum class Kind {
    start,   ///< Run a script, at most once.
    follow,  ///< Send the output and the end of a run that exists.
    errand,  ///< Run something short that can be repeated, and collect its output.
  };
  Kind kind = Kind::errand;
  std::string token;    ///< What the marks in its output carry.
  std::string program;  ///< For the worker's bash; see programs.h. With none, the transfers are all.

  std::string preparation;  ///< An errand that must succeed before the transfers.
  std::vector<Transfer> transfers;

  std::optional<int> tail;    ///< For follow: start this many lines from the end.
  bool stop_at_once = false;  ///< For follow.
  Duration connect_timeout{};
  Duration timeout{};  ///< Zero is none.
  Duration grace{};
};

}  // namespace tpu
