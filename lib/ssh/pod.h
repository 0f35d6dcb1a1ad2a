#pragma once

#include <vector>

#include "base/text.h"
#include "base/worker_id.h"

namespace tpu {

/// How ssh reaches one worker.
struct Route {
  WorkerId id;
  Strings options;
  std::string destination;
  std::string socket;   ///< The stem of its masters' socket names.
  std::string problem;  ///< Why there is no way to it, if there is none.
};

/// One TPU: a pod has one a slice.
struct Node {
  std::string name;
  std::string id;  ///< A TPU that is made again under the same name gets another.
};

struct Pod {
  std::vector<Route> routes;  ///< Of all workers, in rank order.
  std::vector<Node> nodes;    ///< None for --hosts.
  Strings peers;              ///< Internal addresses in rank order, once someone has asked.
  bool remembered = false;    ///< From an earlier run, so only live masters vouch for its addresses.
};

}  // namespace tpu
