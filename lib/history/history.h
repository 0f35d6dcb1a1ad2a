#pragma once

#include <functional>

#include "base/chunk.h"
#include "base/files.h"
#include "protocol/records.h"

// What this computer remembers of named runs, for when their pod is gone. docs/history.md has the format.
namespace tpu {

struct PastRun {
  RunRecord run;        ///< Each worker as we last knew it.
  std::string verdict;  ///< What ended it, in a few words; empty if we did not see the end.
};

/// The runs of one pod. What writes throws std::runtime_error.
class History {
 public:
  /// `pod` is whatever tells this pod from the user's others.
  explicit History(const Strings& pod);

  /// Oldest first. An entry that is damaged is left out. Throws BadInput if a later release wrote the
  /// history.
  std::vector<PastRun> runs() const;
  std::optional<PastRun> find(const std::string& run) const;
  /// A new run pushes out the oldest, of any pod, beyond the limits.
  void save(const PastRun& past) const;

  /// The same bytes may be added again. Of a long log, only the end is kept.
  void add_output(const RunRecord& run, int rank, const Chunk& chunk) const;
  /// In order, and each byte once.
  void read_output(const std::string& run, int rank, Channel channel,
                   const std::function<void(const Chunk&)>& take) const;

  /// For other files about this pod. It is made if need be.
  fs::path folder() const;

 private:
  fs::path log_path(const std::string& run, int rank, Channel channel) const;

  fs::path root_;
  fs::path pod_;
};

/// Nothing if it is damaged.
std::optional<PastRun> parse_past_run(std::string_view text);

}  // namespace tpu
