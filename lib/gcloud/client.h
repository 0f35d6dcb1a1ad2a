#pragma once

#include "config/settings.h"
#include "process/capture.h"

namespace tpu {

/// Where gcloud is. Throws BadInput, saying how to get it, if there is none.
fs::path require_gcloud();

/// Starts gcloud, and passes on what it has to say.
class Gcloud {
 public:
  using Say = std::function<void(const std::string& line)>;

  Gcloud(Loop& loop, const Settings& settings, Say say)
      : loop_(loop), settings_(settings), say_(std::move(say)) {}

  /// A gcloud command that keeps no log file.
  static Command command(const Strings& argv);

  /// Runs the commands side by side. Warnings and errors are shown as they come, unless `quiet`.
  std::vector<Captured> run(const std::vector<Command>& commands, bool quiet = false);

  /// Shows the part of gcloud's stderr that is not chatter.
  void relay(std::string_view messages) const;

  const Settings& settings() const { return settings_; }
  Loop& loop() const { return loop_; }

 private:
  Loop& loop_;
  const Settings& settings_;
  Say say_;
};

/// Throws PodGone or std::runtime_error for a gcloud that failed with these messages.
[[noreturn]] void throw_gcloud_failure(std::string_view messages, const std::string& name);

}  // namespace tpu
