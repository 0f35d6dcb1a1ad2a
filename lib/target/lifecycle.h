#pragma once

#include <optional>

#include "base/duration.h"
#include "base/errors.h"

namespace tpu {

/// What one look at the cloud shows of a pod.
struct Sight {
  /// Where several zones have something of its name, the earliest of these counts.
  enum class State {
    ready,
    coming,   ///< Being made, started or repaired.
    queued,   ///< A request that waits for capacity.
    unknown,  ///< The cloud could not be asked.
    stopped,  ///< By someone, so it is not ours to bring back.
    leaving,
    failed,   ///< A request that the service turned down.
    dead,     ///< For good, as by preemption.
    expired,  ///< A request that found no capacity in its time.
    absent,
  };
  State state = State::ready;
  std::string text;       ///< "my-tpu is PREEMPTED".
  std::string id;         ///< One that is made again gets another.
  size_t place = 0;       ///< See Lifecycle::places.
  bool is_ours = false;   ///< It has our label.
  bool is_final = false;  ///< Unknown for a reason that will not pass by itself, such as the login.
  std::string
      mismatch;  ///< Why the one that we would make is no replacement for it, or cannot be made, if so.
  bool is_dying = false;  ///< It is coming only in that it must be waited for: what ran on it has been lost.
  bool can_be_made = true;  ///< By us, if it is absent.
  std::string advice;       ///< For one that is absent or stopped, if that for a TPU does not fit.
  std::string protection;   ///< Why we do not delete it, if so.
};

/// Why the cloud did not create or delete.
struct Refusal {
  enum class Kind { stockout, quota, passing, fatal };
  Kind kind;
  std::string text;  ///< With the remedy.
};

/// Making and deleting a pod, for the kinds that we can. Only Ctrl-C and a missing gcloud throw.
class Lifecycle {
 public:
  virtual ~Lifecycle() = default;

  virtual Sight look() = 0;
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
