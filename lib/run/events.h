#pragma once

#include "base/chunk.h"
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
  virtual void on_output(size_t index, const Chunk& chunk) = 0;
  /// Comes once, when no worker has files left to move. `verb` says which way they went.
  virtual void on_transferred(const std::vector<Result>& workers, std::string_view verb) = 0;
  virtual void on_finished(size_t index, const Result& result) = 0;
  /// Comes a few times a second.
  virtual void on_progress(const std::vector<Activity>& workers, Clock::duration elapsed) = 0;
  /// Whether output should wait.
  virtual bool congested() const = 0;
  /// Whether nobody reads it any more, as after `| head`. That acts as a quiet Ctrl-C.
  virtual bool reader_left() const = 0;
};

}  // namespace tpu
