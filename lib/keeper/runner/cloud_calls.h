#pragma once

#include "job/site.h"
#include "keeper/store/job_folder.h"

namespace tpu {

/// Carries out the calls of a keeper's table that go to the cloud.
class CloudCalls {
 public:
  /// `folder` is the job's, if there is a job.
  CloudCalls(Site& site, PodAddress pod, fs::path folder)
      : site_(site), pod_(std::move(pod)), folder_(std::move(folder)) {}

  /// Takes the pod's lock, so that two keepers never both replace it, each deleting what the other has made.
  event::Observed observe();
  event::Ordered create(const call::Create& order);
  event::Ordered remove(bool is_to_be_replaced);
  /// What was last observed will not be acted on.
  void unlock() { lock_ = Descriptor(); }

 private:
  Site& site_;
  PodAddress pod_;
  fs::path folder_;
  Descriptor lock_;
};

}  // namespace tpu
