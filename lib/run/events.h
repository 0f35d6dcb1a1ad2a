#pragma once

#include "base/channel.h"
#include "base/narrator.h"
#include "protocol/result.h"

namespace tpu {

/// A worker as a person waiting for it sees it.
struct Activity {
  enum class Kind { waiting, connecting, transferring, running, stopping, done };
  Kind kind;
  const Result* so_far;
};

/// What a run tells whoever shows it. `index` counts the chosen workers.
class RunListener : public Narrator {
 public:
  virtual void on_output(size_t index, Channel channel, std::string_view bytes) = 0;
  virtual void on_finished(size_t index, const Result& result) = 0;
  /// Comes a few times a second.
  virtual void on_progress(const std::vector<Activity>& workers, Clock::duration elapsed) = 0;
  /// Whether output should wait.
  virtual bool congested() const = 0;
  /// Whether nobody reads it any more, as after `| head`. That acts as a quiet Ctrl-C.
  virtual bool reader_left() const = 0;
};

}  // namespace tpu
