#pragma once

#include <set>

#include "base/trouble.h"
#include "process/child.h"
#include "process/pacer.h"
#include "ssh/pod.h"

namespace tpu {

/// A remembered pod lost a master before any worker had answered. Its addresses may be a
/// stranger's by now, so the caller must ask gcloud again. Nothing has been sent.
struct StaleRoutes {};

/// The ControlMasters of one pod. A worker's first is lane 0; more are opened when its sessions run out.
class Masters {
 public:
  /// Gets what went wrong, if anything.
  using Done = std::function<void(const std::optional<Trouble>&)>;

  /// With `persist` zero the masters are private, and end with this object.
  Masters(Loop& loop, const Pod& pod, Duration persist);
  ~Masters();

  /// Whether an earlier run left a master for this route.
  static bool is_warm(const Route& route);

  fs::path socket(const Route& route, int lane) const;

  /// Starts a master when its turn comes.
  [[nodiscard]] Loop::Pending open(const Route& route, int lane, Duration limit, Done done);

  /// Notes that the worker has answered, which fixes its host key and vouches for the pod.
  void confirm(const Route& route, int lane) { confirmed_[route.id.rank] = lane; }
  /// The master that last had a session to spare for a confirmed route.
  fs::path socket_in_use(const Route& route) const { return socket(route, confirmed_.at(route.id.rank)); }

  /// Spares the later stages of one command from waiting again for a worker that could not be reached.
  void give_up(const Route& route, const Trouble& trouble);
  /// Why there is no point in trying this route, if so.
  std::optional<Trouble> obstacle(const Route& route) const;

 private:
  struct Opening;
  Strings master_argv(const Route& route, const fs::path& socket, const fs::path& log, Duration limit) const;
  /// A locked key, unlike other causes of a refusal, is not worth waiting for.
  void explain_refusal(Opening& opening, const Route& route, const Trouble& refusal, const Done& done);

  Loop& loop_;
  const Pod& pod_;
  Duration persist_;
  Pacer handshakes_;
  std::map<int, int> confirmed_;  ///< The lane, by rank.
  std::map<int, Trouble> given_up_;
  std::set<fs::path> private_sockets_;
  std::map<std::string, std::optional<Trouble>> locked_keys_;
};

}  // namespace tpu
