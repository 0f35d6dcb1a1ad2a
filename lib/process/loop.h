#pragma once

#include <functional>
#include <memory>

#include "base/duration.h"

namespace tpu {

/// The one event loop. Every callback of streams, children and timers runs inside run_until.
/// A callback must not wait on a second Loop: that one would get Ctrl-C too, and throw past the run.
class Loop {
 public:
  /// Something that is to happen; dropping it cancels that.
  using Pending = std::shared_ptr<void>;

  Loop();
  ~Loop();

  /// Handles events until `done`. Ctrl-C and SIGTERM throw Interrupted, unless on_interrupt is in force.
  void run_until(const std::function<bool()>& done);
  /// Handles the events that are due, for long work that must not be deaf to Ctrl-C.
  void poll();
  void sleep(Duration duration);

  [[nodiscard]] Pending after(Duration delay, std::function<void()> action);
  /// The latest of these that has not been dropped gets Ctrl-C and SIGTERM.
  [[nodiscard]] Pending on_interrupt(std::function<void()> action);
  /// While this is in force it gets SIGINT, SIGTERM, SIGUSR1 and, unless that is ignored, SIGHUP, in place of
  /// every on_interrupt.
  [[nodiscard]] Pending on_signal(std::function<void(int)> action);

  /// From now on a closed terminal counts as Ctrl-C, instead of ending the process at once.
  void catch_hang_up();
  /// Calls `action` with the status as a shell would report it. The child is reaped in any case.
  [[nodiscard]] Pending on_exit(int pid, std::function<void(int)> action);

  struct State;
  State& state() { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

}  // namespace tpu
