#pragma once

#include "base/narrator.h"
#include "process/capture.h"

namespace tpu {

/// Where gcloud is. Throws BadInput, saying how to get it, if there is none.
fs::path require_gcloud();

/// Starts gcloud, and passes on what it has to say.
class Gcloud {
 public:
  using Done = std::function<void(std::vector<Captured>)>;

  Gcloud(Loop& loop, Narrator& narrator) : loop_(loop), narrator_(narrator) {}

  /// A gcloud command that keeps no log file.
  static Command command(const Strings& argv);

  /// Runs the commands side by side. Warnings and errors are shown as they come, unless `quiet`.
  [[nodiscard]] Loop::Pending start(std::vector<Command> commands, bool quiet, Done done);
  /// The same, and waits.
  std::vector<Captured> run(std::vector<Command> commands, bool quiet = false);

  /// Passes on gcloud's stderr, with its chatter as detail.
  void relay(std::string_view messages) const;
  /// Makes the error for a deleted or preempted TPU detail too.
  void expect_tpu_gone() { expects_tpu_gone_ = true; }

  /// The project of gcloud's own configuration. Throws std::runtime_error if it has none.
  std::string default_project();

  Loop& loop() const { return loop_; }
  Narrator& narrator() const { return narrator_; }

 private:
  Loop& loop_;
  Narrator& narrator_;
  bool expects_tpu_gone_ = false;
};

/// Throws PodGone or std::runtime_error for a gcloud that failed with these messages.
[[noreturn]] void throw_gcloud_failure(std::string_view messages, const std::string& name);

}  // namespace tpu
