#pragma once

#include "base/backoff.h"
#include "protocol/greeting.h"
#include "protocol/requests.h"
#include "protocol/transcript.h"
#include "run/delivery.h"
#include "run/stall_watch.h"
#include "run/task.h"
#include "run/transport.h"

namespace tpu {

/// One worker's way through a task: when to try again, when a script may start, and what the
/// outcome is. It starts no process and reads no clock of its own.
class Worker : private Link::Listener, private Transcript::Listener {
 public:
  enum class Stage {
    queued,
    connecting,
    resting,   ///< Between two tries.
    greeting,  ///< In a session, before its hello.
    reserving,
    held,  ///< It has a record, and has done all that it is permitted to.
    preparing,
    relaying,  ///< Waiting for a peer, to pass an upload on.
    transferring,
    replacing,
    leaving,  ///< Giving its reservation back.
    working,
    draining,  ///< The script has ended; its last output may still be on the way.
    done,
  };

  /// How far a launch may go. Each includes those before it.
  enum class Permit { reserve, upload, replace, await_turn, start };

  /// The pod around a worker.
  class Surroundings {
   public:
    virtual ~Surroundings() = default;
    virtual Time now() const = 0;
    virtual void on_changed(size_t index) = 0;
    virtual void on_output(size_t index, const Chunk& chunk) = 0;
    virtual void on_notice(size_t index, const std::string& text) = 0;
    /// Another worker of the task that gave the same greeting, if there is one.
    virtual std::optional<WorkerId> twin_of(size_t index, const std::string& greeting) = 0;
    /// The runs that the launch is to stop, on all of its workers.
    virtual const Strings& runs_to_replace() const = 0;
    virtual Relay& relay() = 0;
    virtual StallWatch& stall_watch() = 0;
  };

  Worker(size_t index, const WorkerId& id, const Task& task, Link& link, Surroundings& surroundings);

  void connect();
  void allow(Permit permit);
  /// `with_stacks` has them logged first, as a stall or a match of its own always does.
  void stop(Halted::Cause why, bool with_stacks = false);
  /// Opens a new session, which begins with a report of its silence.
  void ask_again();
  /// See orders::timer.
  void set_stall_timer(std::optional<Duration> silence);
  /// Leaves the worker to itself.
  void abandon();
  /// The same, for one that is running well.
  void detach();
  /// Stops trying, and ends with what is known so far.
  void give_up(const Trouble& trouble);
  void set_paused(bool paused);
  /// Goes on with an upload that waited for another worker, if it now can.
  void poll_delivery();
  /// To be called many times a second.
  void tick();

  Stage stage() const { return stage_; }
  bool told_to_start() const { return started_on_.has_value(); }
  bool stopping() const { return stop_.has_value() && stage_ != Stage::done; }
  /// Whether its script has begun, and is being followed.
  bool is_running() const { return began_ && stage_ == Stage::working && !stop_ && !is_failing_; }
  /// It has printed a fatal line, and its worker is about to end it.
  bool is_failing() const { return is_failing_; }
  StallWatch::Presence presence() const;
  Duration grace() const { return grace_; }
  bool has_files_to_move() const { return needs_transfer_ && stage_ != Stage::done; }
  /// How long it has been without a connection that it had or could not get.
  Duration time_in_trouble() const;
  /// What its reservation found.
  const Reservation& reservation() const { return reservation_; }
  /// Final once the stage is done. Before that it has the latest trouble and the transfers' progress.
  const Result& result() const { return result_; }

 private:
  /// From sending a request to its first frame.
  static constexpr Duration kTimeToBegin = std::chrono::seconds(30);
  static std::string last_line(const std::string& text);

  void on_connected() override;
  void on_output(Channel channel, std::string_view bytes) override;
  void on_dropped(const Trouble& trouble) override;
  void on_transfer_progress(const TransferTotals& totals) override;
  void on_transferred(const std::string& failure) override;
  void on_chunk(const Chunk& chunk) override;
  void on_reply(const Reply& reply) override;

  void enter(Stage stage, std::optional<Duration> time_allowed = std::nullopt);
  void try_to_connect();
  Duration time_for_a_try() const;
  void read_greeting(Channel channel, std::string_view bytes);
  void on_greeting(const Greeting& greeting);
  Envelope envelope() const;
  EarlyRequest plan_short_request();
  void note_short_request_sent(const EarlyRequest& request);
  void take_back_early_go();
  void begin_request(Stage stage);
  void send_request();
  void proceed();
  void deliver(Delivery::Move move);
  void start_fetch();
  void on_ended();
  void fail_before_start(const std::string& cause);
  void leave(NotStarted::Cause cause, const std::string& why = "");
  void beat();
  void drop(const Trouble& trouble);
  void finish(Result result);
  bool is_errand() const { return task_.kind == Task::Kind::errand; }
  bool may_be_running() const { return started_on_.has_value() || task_.kind == Task::Kind::follow; }
  bool is_reserving() const {
    return stage_ >= Stage::reserving && stage_ <= Stage::replacing && !is_errand();
  }

  size_t index_;
  const Task& task_;
  Link& link_;
  Surroundings& surroundings_;
  Stage stage_ = Stage::queued;
  Permit permit_ = Permit::reserve;
  Result result_;
  Transcript transcript_;
  std::array<std::string, 2> collected_;  ///< Before the hello, and from errands.
  Reservation reservation_;
  std::optional<Delivery> delivery_;  ///< Of the uploads.

  std::string boot_;                       ///< From the latest greeting.
  std::optional<std::string> started_on_;  ///< The boot that was told "go". Until then nothing can have run.
  std::optional<Acquaintance> acquaintance_;  ///< Until a short request has been tried on it.
  EarlyRequest early_;                        ///< What goes with the session that is being opened.
  std::string ledger_;                        ///< The driver of the latest short request.
  bool has_early_go_out_ = false;             ///< It may yet prove never to have counted.
  std::string kept_driver_;                   ///< What the latest request asked the worker to keep.
  bool needs_transfer_;
  bool has_claimed_ = false;
  bool has_replaced_ = false;
  bool has_fresh_login_ = false;
  bool is_failing_ = false;
  bool paused_ = false;
  bool read_since_beat_ = false;
  bool reads_log_ = false;  ///< Only the session that starts a script gets its output without the log.
  int cut_transfers_ = 0;
  std::optional<Halted::Cause> stop_;
  bool stops_with_stacks_ = false;
  Duration grace_;
  Duration run_grace_{};  ///< From a report of its silence.

  Time trying_since_;
  Backoff rests_{.first = std::chrono::milliseconds(200), .most = std::chrono::seconds(4)};
  Duration rest_{};
  std::optional<Time> troubled_since_;
  std::optional<Time> stage_deadline_;
  Time last_beat_;
  Time last_output_;
  std::optional<Time> began_;
  std::optional<Time> stop_deadline_;
};

}  // namespace tpu
