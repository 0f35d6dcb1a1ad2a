#pragma once

#include "history/history.h"
#include "pods/provider.h"
#include "run/events.h"
#include "run/pod_result.h"
#include "run/transport.h"

// This folder decides what happens to a job. It takes specs, gives an Outcome and prints nothing.
namespace tpu {

/// Follows all that a job does, task by task.
class Observer : public RunListener {
 public:
  /// The events up to finish_task count these workers. `shown`: their output is the user's.
  virtual void begin_task(const Workers& workers, bool shown) = 0;
  /// The tasks that follow are of this run; null when they are over.
  virtual void on_run(const RunRecord* /*run*/, const History* /*history*/) {}
  /// That worker has the terminal, so its output must pass untouched.
  virtual void on_terminal_lent(size_t /*index*/) {}
  /// This task only starts the scripts, and the next will tell how they end.
  virtual void on_starting_only() {}
  /// Called until it gives false, so that output that was held back can be printed at the reader's pace.
  virtual bool finish_task() = 0;
};

/// All that a job knows of the world. Tests give it a fake provider and a fake transport.
struct Site {
  Loop& loop;
  Provider& provider;
  std::function<std::unique_ptr<Transport>(const Pod&)> connect;
  Observer& observer;
  const TargetSpec& target;
  Duration connect_timeout;
  const History* history = nullptr;
  /// How long the cloud may take to admit that a pod has gone.
  Duration settle = std::chrono::seconds(30);
  /// Someone is waiting for an answer, so a question waits only a few seconds for a worker.
  bool is_hurried = false;
};

/// What became of a verb.
struct Outcome {
  PodResult pod;
  std::string run;  ///< Its id, if there is one to attach to.
  /// The workers were told to end from outside, and the cloud could not be asked why.
  bool in_doubt = false;
  bool is_recorded = true;  ///< In the history, if it is a run that belongs there.
};

}  // namespace tpu
