#include "gcloud/argv.h"

#include "base/ranges.h"
#include "config/values.h"

namespace tpu {
namespace {

const std::string& login_of(const Settings& settings) {
  return settings.queued_resource.empty() ? settings.tpu_name : settings.queued_resource;
}

Strings address(const Settings& settings, Resource resource, const std::string& verb,
                const std::string& name) {
  Strings argv = {"gcloud"};
  if (settings.use_alpha || (settings.tunnel_through_iap && verb == "ssh")) argv.emplace_back("alpha");
  append(argv, {"compute", "tpus", resource == Resource::tpu ? "tpu-vm" : "queued-resources", verb, name});
  if (!settings.tpu_zone.empty()) append(argv, {"--zone", settings.tpu_zone});
  if (!settings.project.empty()) append(argv, {"--project", settings.project});
  return argv;
}

Strings ssh_argv(const Settings& settings, Resource resource, const std::string& login, const Strings& rest) {
  Strings argv = address(settings, resource, "ssh", login);
  append(argv, rest);
  if (settings.internal_ip) argv.emplace_back("--internal-ip");
  if (settings.tunnel_through_iap) argv.emplace_back("--tunnel-through-iap");
  if (!settings.ssh_key_file.empty()) argv.push_back("--ssh-key-file=" + settings.ssh_key_file);
  for (const std::string& flag : settings.ssh_flag) argv.push_back("--ssh-flag=" + flag);
  return argv;
}

std::string gcloud_ranges(const std::string& text) {
  const Indexes indexes = parse_ranges(text);
  return indexes.empty() ? "all" : format_ranges(indexes);
}

}  // namespace

Strings gcloud_run_argv(const Settings& settings, const std::string& command) {
  Strings rest = {"--command", command, "--worker", gcloud_ranges(settings.worker)};
  if (settings.queued_resource.empty()) return ssh_argv(settings, Resource::tpu, settings.tpu_name, rest);
  append(rest, {"--node", gcloud_ranges(settings.node)});
  return ssh_argv(settings, Resource::queued_resource, settings.queued_resource, rest);
}

Strings gcloud_node_argv(const Settings& settings, const std::string& node, const std::string& command) {
  const std::string user = login_of(settings).substr(0, login_of(settings).find('@') + 1);
  return ssh_argv(settings, Resource::tpu, user + node, {"--command", command, "--worker", "all"});
}

Strings gcloud_describe_argv(const Settings& settings, Resource resource, const std::string& name) {
  Strings argv = address(settings, resource, "describe", name);
  argv.emplace_back("--format=json");
  return argv;
}

std::string target_name(const Settings& settings) {
  return without_user(login_of(settings));
}

}  // namespace tpu
