#pragma once

#include "gcloud/client.h"
#include "vertex/commands.h"

namespace tpu {

/// Asks Cloud Build and Vertex AI through gcloud, in the ways that a build and a job have in common.
class VertexService {
 public:
  VertexService(Gcloud& gcloud, const Submission& submission) : commands{submission}, gcloud_(gcloud) {}

  /// Runs the commands side by side, with JSON for output.
  std::vector<Captured> ask_all(const std::vector<Strings>& argvs);
  Captured ask(const Strings& argv) { return ask_all({argv}).front(); }

  /// Until the result is dropped, a first Ctrl-C only sets `is_interrupted`: a request that was cut off
  /// could still make something, and we could not cancel it. A second one throws Interrupted.
  [[nodiscard]] Loop::Pending defer_interrupt(const std::string& what);
  bool is_interrupted() const { return is_interrupted_; }
  /// Acts as a first Ctrl-C does.
  void interrupt() { is_interrupted_ = true; }

  /// Waits between two looks at something that was started at `began`; longer, the older it is.
  void pause(Time began);
  /// After a look at `what` has failed: says so, once for a series of failures. Throws
  /// std::runtime_error if trying again cannot help.
  void on_look_failed(const Captured& failure, const std::string& what);
  /// Ends that series.
  void on_look_succeeded();

  Narrator& narrator() const { return gcloud_.narrator(); }
  Loop& loop() const { return gcloud_.loop(); }

  const VertexCommands commands;

 private:
  Gcloud& gcloud_;
  bool is_interrupted_ = false;
  bool is_failing_ = false;
};

/// Why a gcloud command did not give what was wanted, on one line.
std::string failure_words(const Captured& failure);

}  // namespace tpu
