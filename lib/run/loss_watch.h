#pragma once

#include "run/pod_run.h"
#include "run/worker.h"

namespace tpu {

/// Asks about the pod while a worker is out of touch, and gives up the workers of a slice that is gone,
/// so that nobody waits out the connect timeout for them.
class LossWatch {
 public:
  explicit LossWatch(const HealthCheck& check) : check_(check) {}

  /// To be called for every worker, many times a second.
  void look_at(Worker& worker);
  /// Whether the workers of a slice that is gone have had their time.
  bool has_heard_last_words() const;
  const Health& health() const { return health_; }

 private:
  const HealthCheck& check_;
  Loop::Pending question_;
  Health health_;
  Time answered_;
  Duration pause_{};
  std::optional<Time> first_loss_;
};

}  // namespace tpu
