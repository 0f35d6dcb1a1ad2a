#pragma once

#include <optional>
#include <vector>

#include "protocol/replies.h"

namespace tpu {

/// Judges --stall_timeout for a whole pod, from what a client that follows the run has heard. It does no I/O.
///
/// Hearing nothing proves nothing: a connection may be dead, or this computer may have slept. So after a
/// timeout with no output it has every worker asked again, and goes by their answers alone.
/// It also gives the timer to the worker that spoke last, which keeps it when the client has gone.
class StallWatch {
 public:
  enum class Presence {
    running,  ///< Or it may be.
    lost,     ///< It may be running, and we have stopped trying.
    absent,   ///< It has ended, or has yet to be started.
  };

  struct TimerOrder {
    size_t index;
    std::optional<Duration> silence;  ///< Of the pod. Nothing takes the timer away.
  };

  struct Decision {
    std::vector<TimerOrder> timers;
    bool asks_again = false;  ///< Each running worker is to report its silence anew.
    bool has_stalled = false;
  };

  explicit StallWatch(size_t workers) : voices_(workers) {}

  /// Comes at the start of each session, if the run has a stall timeout and several workers.
  void on_report(size_t index, const SilenceReport& report, Time now);
  /// For what was printed since then. Says whether `decide` should not wait for its next turn.
  bool on_output(size_t index, Time now);
  /// The worker is being ended for a stall, so what it prints is no sign of life.
  void on_stalled(size_t index) { voices_[index].has_stalled = true; }

  /// A client that follows only some of a run's workers judges nothing.
  bool is_on() const { return timeout_.has_value(); }
  Duration timeout() const { return timeout_.value_or(Duration::zero()); }
  /// To be called many times a second.
  Decision decide(const std::vector<Presence>& workers, Time now);

 private:
  struct Voice {
    std::optional<Time> silent_since;  ///< Never earlier than the truth. Nothing until it has reported.
    bool has_spoken = false;
    bool has_stalled = false;
    bool confirms = false;          ///< Since we asked again, it has reported a whole timeout of silence.
    std::optional<bool> has_timer;  ///< What it was told in this session.
  };

  std::optional<size_t> last_speaker(const std::vector<size_t>& running) const;
  std::vector<TimerOrder> pass_timer(const std::vector<size_t>& running, Time last_output, Time now);

  std::vector<Voice> voices_;
  std::optional<Duration> timeout_;
  bool is_asking_ = false;
  std::optional<size_t> holder_;
  Time told_last_output_;
  Time counting_since_;  ///< Of `passes_`.
  int passes_ = 0;
};

}  // namespace tpu
