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
  /// `names` are the TPU's or the hosts'. `project` and `zone` are as the user gave them, so they may be
  /// empty.
  History(const Strings& names, const std::string& project, const std::string& zone,
          const Strings& other_zones = {});
  /// Those of a TPU that the cloud has listed, however its zone was given.
  static std::vector<History> all_of(const std::string& name, const std::string& project,
                                     const std::string& zone);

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
  const fs::path& path() const { return pod_; }

 private:
  fs::path log_path(const std::string& run, int rank, Channel channel) const;

  fs::path root_;
  fs::path pod_;
  std::string address_;
};

/// Nothing if it is damaged.
std::optional<PastRun> parse_past_run(std::string_view text);

}  // namespace tpu
