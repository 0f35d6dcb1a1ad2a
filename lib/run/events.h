#pragma once

#include "base/channel.h"
#include "run/result.h"

namespace tpu {

/// A worker as a person waiting for it sees it.
struct Activity {
  enum class Kind { waiting, connecting, transferring, running, stopping, done };
  Kind kind;
  const Result* so_far;
};

/// What a run tells whoever shows it. `index` counts the chosen workers.
class RunListener {
 public:
  virtual ~RunListener() = default;
  virtual void on_output(size_t index, Channel channel, std::string_view bytes) = 0;
  virtual void on_finished(size_t index, const Result& result) = 0;
  /// Comes a few times a second.
  virtual void on_progress(const std::vector<Activity>& workers, Clock::duration elapsed) = 0;
  virtual void on_notice(const std::string& text) = 0;
  /// Whether output should wait.
  virtual bool congested() const = 0;
};

}  // namespace tpu
