#pragma once

#include "history/history.h"
#include "job/site.h"

namespace tpu {

/// Writes what we see of a named run into the history. A history that cannot be written costs one
/// warning and leaves a gap, which a later follow can fill. It never costs the run.
class Recorder {
 public:
  /// `run` must outlive it. Unless only an excerpt of it is shown, the observer is told of the run.
  Recorder(Site& site, const RunRecord& run, bool is_excerpt = false);
  Recorder(const Recorder&) = delete;
  ~Recorder();

  /// Says that the workers are asked for all that they have from these offsets on, or from the top for one
  /// that has none. What they then leave out is not waited for.
  void start_at(const LogOffsets& offsets);
  void add(const Workers& workers, size_t index, const Chunk& chunk);
  /// Sets `is_recorded` if the run has ended on each of these workers and the history has all that they have,
  /// but for what its size limit drops. A launch that started nowhere leaves nothing.
  void conclude(Outcome& outcome);

 private:
  bool attempt(const std::function<void(const History&)>& write);
  PastRun known_so_far(const Workers& workers) const;
  bool has_stored_all() const;

  Site& site_;
  const RunRecord& run_;
  bool is_excerpt_;
  std::optional<LogWriter> writer_;
  bool is_start_known_ = false;
  std::map<std::pair<int, Channel>, std::uint64_t> reached_;  ///< In the workers' logs, stored or not.
  bool has_warned_ = false;
};

/// What ended a run, in a few words; empty if it goes on.
std::string verdict_of(const Outcome& outcome);

}  // namespace tpu
