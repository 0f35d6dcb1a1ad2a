#pragma once

#include "history/history.h"
#include "process/descriptor.h"

namespace tpu {

/// What a keeper leaves for the next, should it be killed. It is gone when the job has ended.
struct KeptState {
  std::string job;          ///< Its id.
  std::string fingerprint;  ///< Of its steps and files.
  int attempt = 0;
  int restarts = 0;
  int retries = 0;
  UnixMs deadline = 0;
  std::string phase;  ///< What the keeper is doing, for status.
  bool awaits_pod = false;
};

/// The folder of one named job on one pod, and the lock that only a live keeper holds.
class KeptJob {
 public:
  KeptJob(const History& history, const std::string& name) : history_(history), name_(name) {}

  /// The names whose keepers are alive. A keeper must give its own as `except`, or it would lose its lock.
  static Strings live_names(const History& history, const std::string& except = "");

  const std::string& name() const { return name_; }
  /// It is made if need be.
  fs::path folder() const;
  fs::path log() const { return folder() / "keeper.log"; }

  /// The pid of another process that is its keeper; 0 if there is none.
  int keeper() const;
  /// Makes this process the keeper, unless there is one.
  bool lock();
  /// Tells the keeper to leave without touching the job.
  void dismiss_keeper() const;
  bool is_dismissed() const { return is_present(path() / "dismissed"); }

  std::optional<KeptState> state() const;
  bool awaits_pod() const { return state().value_or(KeptState()).awaits_pod; }
  void save(const KeptState& state) const;
  /// Removes the state, and the copies of the code but for that of job `except`.
  void clear(const std::string& except = "") const;
  fs::path code_of(const std::string& job) const { return folder() / "code" / job; }

 private:
  fs::path path() const;

  const History& history_;
  std::string name_;
  Descriptor lock_;
};

/// The names of the runs on a listed TPU that have a keeper here, or whose end this computer has not seen.
Strings runs_going_on(const std::string& tpu, const std::string& project, const std::string& zone);

}  // namespace tpu
