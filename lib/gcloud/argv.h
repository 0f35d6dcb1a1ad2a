#pragma once

#include "config/settings.h"

namespace tpu {

/// The command that would do the run with gcloud alone, which is what --debug prints.
Strings gcloud_run_argv(const Settings& settings, const std::string& command);

/// Runs `command` on every worker of one TPU.
Strings gcloud_node_argv(const Settings& settings, const std::string& node, const std::string& command);

enum class Resource { tpu, queued_resource };
Strings gcloud_describe_argv(const Settings& settings, Resource resource, const std::string& name);

/// The name of the TPU or queued resource, without a user.
std::string target_name(const Settings& settings);

}  // namespace tpu
