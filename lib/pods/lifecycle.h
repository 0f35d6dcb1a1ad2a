#pragma once

#include <optional>

#include "base/duration.h"
#include "base/errors.h"
#include "pods/pod_state.h"

namespace tpu {

/// Why the cloud did not create or delete.
struct Refusal {
  enum class Kind {
    stockout,
    quota,
    forbidden_zone,  ///< This zone will never give that type; another may.
    passing,         ///< Also all that we cannot classify.
    login,           ///< Passes only when the user logs in again.
    fatal,           ///< Known to be final.
  };
  Kind kind;
  std::string text;  ///< With the remedy.
};

/// Making and deleting a pod, for the kinds that we can. Only Ctrl-C and a missing gcloud throw.
class Lifecycle {
 public:
  virtual ~Lifecycle() = default;

  virtual PodState observe() = 0;
  /// Where it may be made, in order of preference.
  virtual Strings places() const = 0;
  /// What `create` asks for: "v6e-16", or "4 VMs".
  virtual std::string wanted() const = 0;
  /// Returns when the pod is there, or its request is queued. A request lapses after `expiry`, if it can.
  virtual std::optional<Refusal> create(size_t place, Duration expiry) = 0;
  /// Deletes what the last look found, unless that was a request and has been granted since.
  virtual std::optional<Refusal> remove() = 0;

  /// Adds what `create` would lack.
  virtual void check_creatable(Problems& problems) const = 0;
  /// For --debug.
  virtual std::vector<Strings> look_commands(size_t place) const = 0;
  virtual Strings create_command(size_t place, Duration expiry) const = 0;
  virtual Strings remove_command(size_t place) const = 0;
};

}  // namespace tpu
