#pragma once

#include "config/specs.h"

namespace tpu {

enum class Resource { tpu, queued_resource, instance_group };
/// As JSON has it.
std::string kind_name(Resource kind);

/// How to reach a machine, as each of gcloud's ssh commands takes it.
Strings connection_flags(const ConnectionSpec& connection);

/// A TPU or a queued resource, and the gcloud commands that address it.
struct TpuAddress {
  TargetSpec target;
  ConnectionSpec connection;

  /// Without a user.
  std::string name() const;
  Resource resource() const {
    return target.queued_resource.empty() ? Resource::tpu : Resource::queued_resource;
  }

  /// Would do the run with gcloud alone, and is what --debug prints.
  Strings run_argv(const std::string& command) const;
  /// Runs `command` on every worker of one TPU.
  Strings slice_argv(const std::string& slice, const std::string& command) const;
  Strings describe_argv(Resource kind, const std::string& which) const;

  /// "gcloud compute tpus KIND VERB WHICH", with the zone and the project.
  Strings argv(Resource kind, const std::string& verb, const std::string& which) const;
};

}  // namespace tpu
