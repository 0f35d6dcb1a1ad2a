#pragma once

#include "compose/composer.h"
#include "context.h"
#include "run/programs.h"
#include "run/transfers.h"
#include "ssh/pod.h"

namespace tpu {

/// The main job, checked and composed, before anything has started.
struct Job {
  Composition composition;
  Variables environment;
  std::vector<Upload> uploads;
  std::optional<Pod> hosts;
  bool needs_peers = false;
  Strings beyond_gcloud;  ///< What gcloud alone could not do. With none, the run is plain.
};

/// Throws all problems, those found earlier too.
Job prepare_job(const Settings& settings, Problems& problems);

/// --debug: the command on stdout, and what is not in it as comments on stderr.
void print_job(const Job& job, Context& context);

}  // namespace tpu
