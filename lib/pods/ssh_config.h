#pragma once

#include "base/pod.h"
#include "process/loop.h"

namespace tpu {

/// Host blocks for plain ssh: NAME-wRANK for each worker, and NAME for the first. Throws std::runtime_error
/// for an option that a config file cannot hold.
std::string ssh_config(const Pod& pod, const std::string& name);

/// The pod with what the user's ssh config adds to each route, such as the HostName of an alias. Under the
/// blocks' new names that would no longer apply.
Pod with_user_ssh_config(Loop& loop, Pod pod);

}  // namespace tpu
