#pragma once

#include <string>
#include <vector>

namespace tpu {

struct WorkerId {
  int slice = 0;
  int worker = 0;       ///< Its index in the slice.
  int rank = 0;         ///< Its index in the whole pod.
  bool sliced = false;  ///< Whether it takes the slice to name it.

  /// "3", or "1-3" in a queued resource.
  std::string file_name() const;
};

using Workers = std::vector<WorkerId>;

/// "[0,2-5]", or "[0-1:0-3 2:1]" in a queued resource.
std::string label_of(const Workers& workers);

/// The flags that pick exactly these workers. Slices that differ need one run each.
std::vector<std::string> flags_to_pick(const Workers& workers);

}  // namespace tpu
