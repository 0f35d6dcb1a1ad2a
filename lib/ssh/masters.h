#pragma once

#include <set>

#include "base/pod.h"
#include "base/trouble.h"
#include "process/child.h"
#include "process/pacer.h"
#include "ssh/gateways.h"

namespace tpu {

/// The ControlMasters of one pod. A worker's first is number 0; more are opened when its sessions run out.
class Masters {
 public:
  /// Gets what went wrong, if anything.
  using Done = std::function<void(const std::optional<Trouble>&)>;

  /// With `persist` zero the masters are private, and end with this object.
  Masters(Loop& loop, const Pod& pod, Duration persist);
  ~Masters();

  /// Whether an earlier run left a master for this route.
  static bool is_warm(const Route& route);

  fs::path socket(const Route& route, int master) const;

  /// Starts a master when its turn comes.
  [[nodiscard]] Loop::Pending open(const Route& route, int master, Duration limit, Done done);

  bool persists() const { return persist_ > Duration::zero(); }
  /// From now on the pod is not to be found anew, so its routes are never called stale.
  void commit() { is_committed_ = true; }
  /// Notes that the worker has answered, which fixes its host key and vouches for the pod.
  void confirm(const Route& route, int master) {
    confirmed_[route.id.rank] = master;
    commit();
  }
  /// The master that last had a session to spare for a confirmed route.
  fs::path socket_in_use(const Route& route) const { return socket(route, confirmed_.at(route.id.rank)); }

 private:
  struct Opening;
  Strings master_argv(const Opening& opening) const;
  void choose_way(Opening& opening);
  void start_ssh(Opening& opening);
  void watch_socket(Opening& opening, bool was_listening);
  void conclude(Opening& opening, bool is_late);
  /// A locked key, unlike other causes of a refusal, is not worth waiting for.
  void explain_refusal(Opening& opening, const Trouble& refusal);

  Loop& loop_;
  const Pod& pod_;
  Duration persist_;
  Pacer handshakes_;
  Gateways gateways_;
  bool is_committed_ = false;
  std::map<int, int> confirmed_;  ///< The master's number, by rank.
  std::set<int> hearing_proxy_;   ///< Ranks.
  std::set<int> sparing_agent_;   ///< Ranks that are offered only the keys that are named.
  std::set<fs::path> private_sockets_;
  std::map<std::string, std::optional<Trouble>> locked_keys_;
};

}  // namespace tpu
