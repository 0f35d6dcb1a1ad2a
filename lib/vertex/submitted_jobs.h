#pragma once

#include <vector>

#include "base/duration.h"
#include "base/files.h"
#include "base/text.h"

namespace tpu {

/// What this computer remembers of a job that `submit` made. Its state and its log are Vertex AI's.
struct SubmittedJob {
  std::string id;         ///< Ours, which the steps see as TPU_CONFIG_RUN.
  std::string name;       ///< From --name; it may be empty.
  std::string full_name;  ///< projects/PROJECT/locations/REGION/customJobs/NUMBER
  std::string project;    ///< By its id, where the full name may have its number.
  UnixMs submitted = 0;
  bool has_ended = false;  ///< We have seen it end.
};

/// A folder with a JSON file a job.
class SubmittedJobs {
 public:
  explicit SubmittedJobs(fs::path folder) : folder_(std::move(folder)) {}

  /// The oldest jobs go once there are many. Throws std::runtime_error.
  void save(const SubmittedJob& job) const;

  /// Newest first, the jobs that have `wanted` as their name, id, number or full name; all if it is empty.
  /// A full name that we do not remember gives a job with no id. A damaged file is left out.
  /// Throws BadInput if a later release wrote a file that matches.
  std::vector<SubmittedJob> find(const std::string& wanted) const;

 private:
  std::vector<fs::path> files_newest_first() const;

  fs::path folder_;
};

}  // namespace tpu
