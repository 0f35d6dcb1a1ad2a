#pragma once

#include "compose/composer.h"
#include "protocol/requests.h"
#include "transfer/uploads.h"

namespace tpu {

/// A job, checked and composed, before anything has started.
struct Plan {
  JobSpec spec;
  Composition composition;
  Variables environment;
  std::vector<Upload> uploads;
  bool needs_peers = false;
  bool keep_going = false;
  /// Whether the provider's own command could do all of it, and so is the one that is started.
  bool is_plain = false;

  // A keeper sets these.
  std::string job;  ///< Its id.
  std::string run;  ///< The id to launch it under, which the keeper has stored beforehand.
  std::string job_digest;
  bool has_results = false;
  int attempt = 1;
  std::optional<std::string> commit;
};

/// Reads the files that the specs name, and adds what is wrong to `problems`.
Plan plan_job(const StepSpec& steps, const JobSpec& spec, const Origins& origin, Problems& problems);

}  // namespace tpu
