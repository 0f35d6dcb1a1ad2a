#pragma once

#include "config/specs.h"

namespace tpu {

/// A managed instance group, and the gcloud commands that address it and its project.
struct GroupAddress {
  TargetSpec target;
  ConnectionSpec connection;

  /// Without a user.
  std::string name() const;
  /// Its region, or else its zone.
  const std::string& place() const { return target.region.empty() ? target.tpu_zone : target.region; }

  Strings describe_argv() const;
  /// The VMs that it has or wants, with no addresses.
  Strings members_argv() const;
  /// Those that exist, in full.
  Strings vms_argv() const;
  /// The preemptions of any VM in a zone.
  Strings preemptions_argv(const std::string& zone) const;
  Strings template_argv(const std::string& url) const;
  Strings resize_argv(const std::string& size) const;
  Strings ssh_argv(const std::string& vm, const std::string& zone, const std::string& command) const;

  /// These three list the whole project.
  Strings all_groups_argv() const;
  Strings all_templates_argv() const;
  Strings all_vms_argv() const;

  /// What would make it as a spot TPU slice of size 0, for the user to complete and run.
  std::vector<Strings> making_argvs() const;
};

}  // namespace tpu
