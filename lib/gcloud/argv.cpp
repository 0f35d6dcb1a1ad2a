#include "gcloud/argv.h"

#include "base/ranges.h"
#include "config/values.h"

namespace tpu {
namespace {

const std::string& login_of(const TargetSpec& target) {
  return target.queued_resource.empty() ? target.tpu_name : target.queued_resource;
}

Strings ssh_argv(const TpuAddress& tpu, Resource kind, const std::string& login, const Strings& rest) {
  Strings argv = tpu.argv(kind, "ssh", login);
  append(argv, rest);
  append(argv, connection_flags(tpu.connection));
  return argv;
}

std::string gcloud_ranges(const std::string& text) {
  const Indexes indexes = parse_ranges(text);
  return indexes.empty() ? "all" : format_ranges(indexes);
}

}  // namespace

std::string kind_name(Resource kind) {
  if (kind == Resource::tpu) return "tpu";
  return kind == Resource::queued_resource ? "queued_resource" : "instance_group";
}

Strings connection_flags(const ConnectionSpec& connection) {
  Strings argv;
  if (connection.internal_ip) argv.emplace_back("--internal-ip");
  if (connection.tunnel_through_iap) argv.emplace_back("--tunnel-through-iap");
  if (!connection.ssh_key_file.empty()) argv.push_back("--ssh-key-file=" + connection.ssh_key_file);
  for (const std::string& flag : connection.ssh_flag) argv.push_back("--ssh-flag=" + flag);
  return argv;
}

std::string TpuAddress::name() const {
  return without_user(login_of(target));
}

Strings TpuAddress::argv(Resource kind, const std::string& verb, const std::string& which) const {
  Strings line = {"gcloud"};
  if (connection.use_alpha || (connection.tunnel_through_iap && verb == "ssh")) line.emplace_back("alpha");
  append(line, {"compute", "tpus", kind == Resource::tpu ? "tpu-vm" : "queued-resources", verb});
  if (!which.empty()) line.push_back(which);
  if (!target.tpu_zone.empty()) append(line, {"--zone", target.tpu_zone});
  if (!target.project.empty()) append(line, {"--project", target.project});
  return line;
}

Strings TpuAddress::run_argv(const std::string& command) const {
  Strings rest = {"--command", command, "--worker", gcloud_ranges(target.worker)};
  if (resource() == Resource::queued_resource) append(rest, {"--node", gcloud_ranges(target.node)});
  return ssh_argv(*this, resource(), login_of(target), rest);
}

Strings TpuAddress::slice_argv(const std::string& slice, const std::string& command) const {
  const std::string user = login_of(target).substr(0, login_of(target).find('@') + 1);
  return ssh_argv(*this, Resource::tpu, user + slice, {"--command", command, "--worker", "all"});
}

Strings TpuAddress::describe_argv(Resource kind, const std::string& which) const {
  Strings line = argv(kind, "describe", which);
  line.emplace_back("--format=json");
  return line;
}

}  // namespace tpu
