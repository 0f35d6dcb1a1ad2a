#include "gcloud/group_argv.h"

#include <fmt/format.h>

#include "config/values.h"
#include "gcloud/argv.h"
#include "gcloud/group_description.h"

namespace tpu {
namespace {

Strings compute_argv(const GroupAddress& group, const Strings& rest) {
  Strings argv = {"gcloud"};
  if (group.connection.use_alpha) argv.emplace_back("alpha");
  argv.emplace_back("compute");
  append(argv, rest);
  if (!group.target.project.empty()) append(argv, {"--project", group.target.project});
  return argv;
}

Strings managed_argv(const GroupAddress& group, const std::string& verb, const Strings& rest) {
  Strings argv = compute_argv(group, {"instance-groups", "managed", verb, group.name(),
                                      group.target.region.empty() ? "--zone" : "--region", group.place()});
  append(argv, rest);
  return argv;
}

/// Without this variable, gcloud turns an error of the API into an empty list and exit 0.
Strings strict_list_argv(const GroupAddress& group, const Strings& rest) {
  Strings argv = {"env", "CLOUDSDK_COMPUTE_ALLOW_PARTIAL_ERROR=false"};
  append(argv, compute_argv(group, rest));
  argv.emplace_back("--format=json");
  return argv;
}

}  // namespace

std::string GroupAddress::name() const {
  return without_user(target.instance_group);
}

Strings GroupAddress::describe_argv() const {
  return managed_argv(*this, "describe", {"--format=json"});
}

Strings GroupAddress::members_argv() const {
  return managed_argv(*this, "list-instances", {"--format=json"});
}

Strings GroupAddress::vms_argv() const {
  // This matches created-by. The VMs' names would also catch those of a group called NAME-2.
  const std::string pattern = "/instanceGroupManagers/" + replace_all(name(), ".", "[.]") + "$";
  Strings rest = {"instances", "list", "--filter", "metadata.items.value~" + pattern};
  if (target.region.empty()) append(rest, {"--zones", target.tpu_zone});
  return strict_list_argv(*this, rest);
}

Strings GroupAddress::preemptions_argv(const std::string& zone) const {
  return strict_list_argv(*this, {"operations", "list", "--filter",
                                  "operationType=compute.instances.preempted", "--zones", zone});
}

Strings GroupAddress::template_argv(const std::string& url) const {
  return compute_argv(*this, {"instance-templates", "describe", url, "--format=json"});
}

Strings GroupAddress::resize_argv(const std::string& size) const {
  return managed_argv(*this, "resize", {"--size", size, "--quiet"});
}

Strings GroupAddress::ssh_argv(const std::string& vm, const std::string& zone,
                               const std::string& command) const {
  const std::string user = target.instance_group.substr(0, target.instance_group.find('@') + 1);
  Strings argv = compute_argv(*this, {"ssh", user + vm, "--zone", zone});
  append(argv, {"--command", command});
  append(argv, connection_flags(connection));
  return argv;
}

Strings GroupAddress::all_groups_argv() const {
  return strict_list_argv(*this, {"instance-groups", "managed", "list"});
}

Strings GroupAddress::all_templates_argv() const {
  return strict_list_argv(*this, {"instance-templates", "list"});
}

Strings GroupAddress::all_vms_argv() const {
  return strict_list_argv(*this, {"instances", "list"});
}

std::vector<Strings> GroupAddress::making_argvs() const {
  const std::string machine = machine_for(target.tpu_type.empty() ? "tpu7x" : target.tpu_type);
  const std::string image = machine.starts_with("ct") ? "ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e"
                                                      : "ubuntu-accel-2404-amd64-tpu-tpu7x";
  const std::string region = target.region.empty() ? place().substr(0, place().rfind('-')) : place();
  const std::string policy = fmt::format("projects/{}/regions/{}/resourcePolicies/{}",
                                         target.project.empty() ? "PROJECT" : target.project, region, name());
  GroupAddress in_alpha = *this;  // Older releases of gcloud have bulk mode only there.
  in_alpha.connection.use_alpha = true;
  Strings group =
      managed_argv(in_alpha, "create",
                   {"--size=0", "--template=" + name(), "--workload-policy=" + policy,
                    "--target-size-policy-mode=bulk", "--default-action-on-vm-failure=do-nothing"});
  if (!target.region.empty())
    append(group, {"--target-distribution-shape=any-single-zone", "--instance-redistribution-type=none"});
  return {compute_argv(*this, {"instance-templates", "create", name(), "--machine-type=" + machine,
                               "--image-project=ubuntu-os-accelerator-images", "--image-family=" + image,
                               "--maintenance-policy=TERMINATE", "--provisioning-model=SPOT",
                               "--instance-termination-action=STOP",
                               // As on a Cloud TPU. Otherwise buckets are read-only, and the disk has 10 GB.
                               "--scopes=cloud-platform", "--boot-disk-size=100GB"}),
          compute_argv(*this, {"resource-policies", "create", "workload-policy", name(), "--region", region,
                               "--type=high-throughput", "--accelerator-topology=TOPOLOGY"}),
          group};
}

}  // namespace tpu
