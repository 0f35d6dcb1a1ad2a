#pragma once

#include "base/health.h"
#include "base/pod.h"
#include "gcloud/group_description.h"
#include "pods/lifecycle.h"

// What the state of an instance group means for us, with no I/O.
namespace tpu {

/// What gcloud has said of a group that exists.
struct GroupView {
  std::vector<Member> members;
  std::vector<Vm> vms;  ///< Of those members that exist, by name.
  /// Asked for only where the VMs leave a doubt.
  std::optional<Group> group;
  /// Of the VMs, or of the template if there are none. Empty if that cannot be read.
  Hardware hardware;
  /// Of any VM in its zone. Asked for only if `may_be_preempted`.
  std::vector<Preemption> preemptions;

  /// Whether it has VMs, and all run with nothing in store for them.
  bool is_running() const;
  /// Whether it is one TPU whose VMs come and go together, as far as is known.
  bool is_slice() const;
  /// Whether VMs of a spot slice are off, which its owner and a preemption do alike.
  bool may_be_preempted() const;
  /// The ids of its VMs.
  std::string id() const;
};

/// Keeps those of `vms` that are members, as a group of the same name may be in another place.
GroupView join_lists(std::vector<Member> members, std::vector<Vm> vms);

/// Sets the phase, the text, the id and is_dying. It needs `view.group` unless the group is running.
PodState judge_group(const GroupView& view, const std::string& name, UnixMs now);

/// Whether the VMs that we were connected to are still there.
Health judge_health(const std::vector<Member>& members, const Slice& slice);

}  // namespace tpu
