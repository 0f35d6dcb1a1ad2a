#pragma once

#include "base/errors.h"
#include "context.h"
#include "ssh/pod.h"

// From the settings' words for a pod to its routes.
namespace tpu {

bool names_target(const Settings& settings);

/// Checks that machines are named. Gives their pod if that needs no gcloud.
std::optional<Pod> check_target(const Settings& settings, Problems& problems);

/// A run's first line: where it goes, and which files had a say in that.
std::string announcement(const Settings& settings);

/// Carries out --wait, and says whether there was one.
bool await_target(Context& context);

/// The remembered pod if every wanted worker has a live master; otherwise what gcloud hands over.
Pod find_tpu(Context& context, const std::optional<std::string>& plain_command);

/// The routes that --worker and --node pick. Throws BadInput if the pod is not as the settings expect.
std::vector<const Route*> choose_routes(const Settings& settings, const Pod& pod);

}  // namespace tpu
