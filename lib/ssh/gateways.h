#pragma once

#include <functional>
#include <map>
#include <set>

#include "base/duration.h"
#include "base/pod.h"

namespace tpu {

/// Each tunnel through IAP is a gcloud process, so one worker of a slice gets a tunnel and the others are
/// reached through its connection. They still check their own host keys, and encrypt from end to end.
class Gateways {
 public:
  /// Whose tunnel to use for `route`, which may be its own. Null while the gateway is still connecting.
  const Route* choose(const Route& route, const std::function<bool(const Route&)>& is_connected);
  /// The way to `route` by that tunnel has failed.
  void note_failure(const Route& route, const Route& gateway);

  /// The ssh option that leads to `route` through the master at `socket`.
  static std::string jump_option(const Route& route, const std::string& socket);

 private:
  struct Gateway {
    const Route* route = nullptr;
    std::optional<Time> connecting_since;
    int failures = 0;
  };

  std::map<int, Gateway> by_slice_;
  std::set<int> alone_;  ///< The ranks that could not be reached through a gateway.
};

}  // namespace tpu
