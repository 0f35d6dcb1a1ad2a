#pragma once

#include <algorithm>

#include "base/health.h"
#include "protocol/result.h"

namespace tpu {

/// How a task ended on the workers that were given it.
struct PodResult {
  enum class End {
    complete,     ///< Every worker came to its end.
    interrupted,  ///< By Ctrl-C or SIGTERM.
    reader_left,  ///< Nobody read our output any more, as after `| head`.
    time_up,      ///< We were to follow only for so long.
    stale_routes  ///< The pod must be found anew. Nothing was sent.
  };

  std::vector<Result> workers;
  Clock::duration elapsed{};
  End end = End::complete;
  Health health;  ///< As far as there was reason to ask.

  bool any(Status status) const { return std::ranges::count(workers, status, &Result::status) != 0; }
  bool all_ok() const {
    return std::ranges::count(workers, Status::ok, &Result::status) == std::ssize(workers);
  }
  std::vector<Result> successes() const {
    std::vector<Result> found = workers;
    std::erase_if(found, [](const Result& worker) { return worker.status() != Status::ok; });
    return found;
  }
};

inline Workers ids_of(const std::vector<Result>& results) {
  Workers ids;
  for (const Result& result : results) ids.push_back(result.id);
  return ids;
}

}  // namespace tpu
