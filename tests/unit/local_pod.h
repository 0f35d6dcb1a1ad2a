#pragma once

#include "base/files.h"
#include "protocol/requests.h"
#include "run/pod_run.h"

namespace tpu {

/// Workers that are bash processes on this computer, so that real requests run with no sshd and no root.
/// Each has its home and its record folders in a temporary folder, and a sudo that wants a password.
class LocalPod : public Transport, private RunListener {
 public:
  explicit LocalPod(int size = 1);
  LocalPod(const LocalPod&) = delete;
  /// Kills what is still running there.
  ~LocalPod() override;

  fs::path home(int rank = 0) const;
  /// Its /var/tmp/tpu-config-UID.
  fs::path base(int rank = 0) const;
  /// Puts a bash script first on every worker's PATH.
  void install(const std::string& program, const std::string& script) const;

  /// The fields of a new run of `script` on all workers.
  StartFields fields(const std::string& script) const;
  PodResult start(const StartFields& fields, const RunRules& rules = {});
  /// Starts it detached, and returns its record.
  RunRecord detach(StartFields fields);
  /// The same, but returns when it has ended and pruned.
  RunRecord finish(const StartFields& fields);
  PodResult follow(const RunRecord& run, const RunRules& rules = {}, std::optional<int> tail = {});
  /// Runs an errand, which must succeed.
  std::vector<Result> ask(const std::string& request);
  std::vector<RunRecord> list();
  /// How the run is doing on each worker: "running", or its outcome_name.
  Strings states(const RunRecord& run);

  /// Handles events until `done`. Throws if that takes a minute.
  void await(const std::function<bool()>& done);
  /// Whether no process is left on any worker.
  bool is_idle() const { return processes().empty(); }
  bool is_running(const std::string& program) const;
  /// Makes a worker's open sessions pass nothing more either way, without closing.
  void freeze_sessions(int rank) { ++freezes_.at(static_cast<size_t>(rank)); }

  std::unique_ptr<Link> link_to(const WorkerId& worker) override;
  Strings login_command(const WorkerId& worker, const Strings& flags) const override;

  Loop loop;
  Workers chosen;                                  ///< Whom the next task goes to. At first, all.
  std::vector<std::array<std::string, 2>> output;  ///< Of the latest task, by rank and channel.
  std::string notices;
  /// Asked many times a second. When it says yes, the client vanishes, and tells the workers nothing.
  std::function<bool()> leaves_when;

 private:
  class LocalLink;

  fs::path machine(int rank) const { return folder_ / std::to_string(rank); }
  std::vector<int> processes() const;
  PodResult carry_out(Task task, const RunRules& rules);

  void on_output(size_t index, const Chunk& chunk) override;
  void on_notice(const std::string& line) override { notices += line + "\n"; }
  void on_progress(const std::vector<Activity>& workers, Clock::duration elapsed) override;
  void on_detail(const std::string& /*line*/) override {}
  void on_waiting(const std::string& /*text*/) override {}
  void on_transferred(const std::vector<Result>& /*workers*/, std::string_view /*verb*/) override {}
  void on_finished(size_t /*index*/, const Result& /*result*/) override {}
  bool congested() const override { return false; }
  bool reader_left() const override { return false; }

  fs::path folder_;
  std::vector<int> freezes_;  ///< By rank, how often.
};

}  // namespace tpu
