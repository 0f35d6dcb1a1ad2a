#include "gcloud/pod_memory.h"

#include <nlohmann/json.hpp>

#include "base/digest.h"
#include "gcloud/argv.h"
#include "ssh/hosts.h"
#include "ssh/runtime_folder.h"

extern "C" char** environ;  // NOLINT(readability-redundant-declaration): macOS does not declare it.

namespace tpu {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkerId, slice, worker, rank, sliced)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Route, id, options, destination, socket, problem)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Node, name, id)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Pod, routes, nodes, peers)

namespace {

/// The account, project and zone that gcloud would use where we name none.
std::string active_configuration() {
  const fs::path folder = folder_from("CLOUDSDK_CONFIG", home_folder() / ".config/gcloud");
  std::string name = environment_value("CLOUDSDK_ACTIVE_CONFIG_NAME");
  if (name.empty()) name = trim(read_or_empty(folder / "active_config"));
  return read_or_empty(folder / "configurations" / ("config_" + (name.empty() ? "default" : name)));
}

fs::path memory_of(const Settings& settings) {
  return runtime_folder() / (pod_key(settings) + ".pod");
}

}  // namespace

std::string pod_key(const Settings& settings) {
  Strings parts;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with("CLOUDSDK_")) parts.emplace_back(*entry);
  }
  std::ranges::sort(parts);
  append(parts, gcloud_node_argv(settings, target_name(settings), ""));
  append(parts, {settings.queued_resource, active_configuration(), ssh_config_text(ssh_flag_words(settings)),
                 home_folder().string(), environment_value("USER"), environment_value("LOGNAME")});
  if (!settings.ssh_key_file.empty()) parts.push_back(fs::absolute(settings.ssh_key_file).string());
  return target_prefix(target_name(settings)) + digest(parts).substr(0, 16);
}

std::optional<Pod> recall_pod(const Settings& settings) {
  const std::string bytes = read_or_empty(memory_of(settings));
  try {
    Pod pod = nlohmann::json::from_cbor(bytes).get<Pod>();
    pod.remembered = true;
    return pod;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;  // None, or another release's; gcloud can say it again.
  }
}

void remember_pod(const Settings& settings, const Pod& pod) {
  std::string bytes;
  nlohmann::json::to_cbor(pod, bytes);  // Unlike JSON text, it takes paths that are not UTF-8.
  write_file(memory_of(settings), bytes);
}

void forget_pod(const Settings& settings) {
  fs::remove(memory_of(settings));
}

}  // namespace tpu
