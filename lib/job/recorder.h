#pragma once

#include "history/history.h"
#include "job/site.h"

namespace tpu {

/// Writes what we see of a named run into the history. A history that cannot be written costs one
/// warning, and never the run.
class Recorder {
 public:
  /// `run` must outlive it.
  Recorder(Site& site, const RunRecord& run) : site_(site), run_(run) {}

  void add(const Workers& workers, size_t index, const Chunk& chunk);
  /// A launch that started nowhere leaves nothing.
  void conclude(Outcome& outcome);

 private:
  void attempt(const std::function<void(const History&)>& write);
  PastRun known_so_far(const Workers& workers) const;

  Site& site_;
  const RunRecord& run_;
  bool has_entry_ = false;
  bool has_failed_ = false;
};

/// What ended a run, in a few words; empty if it goes on.
std::string verdict_of(const Outcome& outcome);

}  // namespace tpu
