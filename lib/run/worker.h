#pragma once

#include "protocol/transcript.h"
#include "run/task.h"
#include "run/transport.h"

namespace tpu {

/// One worker's way through a task: when to try again, when a script may start, and what the
/// outcome is. It starts no process and reads no clock of its own.
class Worker : private Link::Listener {
 public:
  enum class Stage {
    queued,
    connecting,
    resting,   ///< Between two tries.
    greeting,  ///< In a session, before its hello.
    preparing,
    transferring,
    held,  ///< Connected and ready, but not released.
    working,
    draining,  ///< The script has ended; its last output may still be on the way.
    done,
  };

  struct Surroundings {
    std::function<Time()> now;
    Transcript::Reader output;
    std::function<void()> changed;  ///< The stage has.
  };

  Worker(const WorkerId& id, const Task& task, Link& link, Surroundings surroundings);

  void connect();
  /// Lets the task begin as soon as the worker is ready.
  void release();
  void stop(Halted::Cause why);
  /// Leaves the worker to itself.
  void abandon();
  /// Stops trying, and ends with what is known so far.
  void give_up(const Trouble& trouble);
  void set_paused(bool paused);
  /// To be called many times a second.
  void tick();

  Stage stage() const { return stage_; }
  bool told_to_start() const { return started_on_.has_value(); }
  bool stopping() const { return stop_.has_value() && stage_ != Stage::done; }
  /// Final once the stage is done. Before that it has the latest trouble and the transfers' progress.
  const Result& result() const { return result_; }

 private:
  void on_connected() override;
  void on_output(Channel channel, std::string_view bytes) override;
  void on_dropped(const Trouble& trouble) override;
  void on_transfer_progress(const TransferTotals& totals) override;
  void on_transferred(const std::string& failure) override;

  void enter(Stage stage, Duration time_allowed = Duration::zero());
  void try_to_connect();
  Duration time_for_a_try() const;
  void read_greeting(Channel channel, std::string_view bytes);
  void send(const std::string& request);
  void send_task();
  void on_ended();
  void fail_before_start(const std::string& cause);
  void beat();
  void drop(const Trouble& trouble);
  void finish(Result result);
  bool may_be_running() const { return started_on_.has_value() || task_.kind == Task::Kind::follow; }
  bool collects_output() const { return stage_ == Stage::preparing || task_.kind == Task::Kind::errand; }

  const Task& task_;
  Link& link_;
  Surroundings surroundings_;
  Stage stage_ = Stage::queued;
  Result result_;
  Transcript transcript_;
  std::array<std::string, 2> collected_;  ///< Before the hello, and from errands.

  std::string boot_;                       ///< From the latest greeting.
  std::optional<std::string> started_on_;  ///< The boot that was told "go". Until then nothing can have run.
  bool needs_transfer_;
  bool released_ = false;
  bool paused_ = false;
  bool read_since_beat_ = false;
  bool reads_log_ = false;  ///< Only the session that starts a script gets its output without the log.
  int cut_transfers_ = 0;
  std::optional<Halted::Cause> stop_;

  Time trying_since_;
  Duration rest_{};
  Time stage_deadline_;
  Time last_beat_;
  Time last_output_;
  std::optional<Time> began_;
  std::optional<Time> stop_deadline_;
};

}  // namespace tpu
