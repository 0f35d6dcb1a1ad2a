#include "gcloud/hand_over.h"

#include <fmt/format.h>

#include "base/digest.h"
#include "gcloud/describe.h"
#include "gcloud/messages.h"
#include "gcloud/pod_memory.h"
#include "gcloud/route_record.h"
#include "ssh/runtime_folder.h"

namespace tpu {
namespace {

struct Slice {
  std::string name;
  Captured gcloud;
  std::vector<HandedRoute> routes;

  bool whole() const {
    return gcloud.status == 0 && !routes.empty() && routes.back().route.id.worker + 1 == std::ssize(routes);
  }
};

void ask_gcloud(Gcloud& gcloud, const std::vector<Slice*>& slices, const std::string& remote_command) {
  std::vector<Command> commands;
  for (const Slice* slice : slices) {
    commands.push_back(Gcloud::command(gcloud_node_argv(gcloud.settings(), slice->name, remote_command)));
    const fs::path folder = scratch_folder() / random_hex(8);
    fs::create_directory(folder);
    fs::create_symlink(own_program(), folder / "ssh");
    commands.back().env["PATH"] = folder.string() + ":" + environment_value("PATH");
    commands.back().env[kHandOverFolder] = folder.string();
  }
  std::vector<Captured> results = gcloud.run(commands);
  for (size_t i = 0; i < slices.size(); ++i) {
    slices[i]->gcloud = std::move(results[i]);
    slices[i]->routes = read_routes(commands[i].env[kHandOverFolder]);
  }
}

Strings node_names(Gcloud& gcloud) {
  const std::string name = target_name(gcloud.settings());
  if (gcloud.settings().queued_resource.empty()) return {name};
  const Description resource = describe_target(gcloud);
  require_ready(resource, name);
  if (resource.nodes.empty()) throw std::runtime_error(name + " has no TPU");
  return resource.nodes;
}

/// `usual_size` stands in for a slice that gave no routes, so that the others keep their ranks.
void add_slice(const Slice& slice, size_t usual_size, const std::string& key, Pod& pod) {
  const int index = static_cast<int>(pod.nodes.size());
  pod.nodes.push_back({slice.name, slice.whole() ? slice.routes.front().node_id : ""});
  for (size_t worker = 0; worker < (slice.whole() ? slice.routes.size() : usual_size); ++worker) {
    Route route = slice.whole() ? slice.routes[worker].route : Route();
    route.id = {index, static_cast<int>(worker), static_cast<int>(pod.routes.size())};
    if (!slice.whole()) route.problem = explain_failure(classify_failure(slice.gcloud.err), slice.name);
    Strings login = route.options;
    // gcloud changes this one once it knows the key, and the master is no less ours for that.
    std::erase_if(login,
                  [](const std::string& option) { return option.starts_with("StrictHostKeyChecking="); });
    append(login, {route.destination, key});
    route.socket = key.substr(0, key.find('-') + 1) + digest(login).substr(0, 16);
    pod.routes.push_back(route);
  }
}

}  // namespace

Pod hand_over(Gcloud& gcloud, const std::optional<std::string>& plain_command) {
  std::vector<Slice> slices;
  for (const std::string& name : node_names(gcloud)) slices.push_back({name});
  std::vector<Slice*> others;
  for (size_t i = 1; i < slices.size(); ++i) others.push_back(&slices[i]);
  // The first goes alone, since several gclouds would race to create a missing key.
  ask_gcloud(gcloud, {&slices.front()}, plain_command.value_or("true"));
  ask_gcloud(gcloud, others, "true");

  const auto whole = std::ranges::find_if(slices, &Slice::whole);
  if (whole == slices.end()) {
    const Slice& first = slices.front();
    if (plain_command && first.routes.empty()) throw GcloudRanIt{first.gcloud};
    if (first.gcloud.status != 0) throw_gcloud_failure(first.gcloud.err, first.name);
    throw std::runtime_error(
        "gcloud did not start ssh from PATH for every worker, so nothing was run; "
        "a plain run can use --gcloud_only");
  }
  Pod pod;
  const std::string key = pod_key(gcloud.settings());
  for (const Slice& slice : slices) add_slice(slice, whole->routes.size(), key, pod);
  for (Route& route : pod.routes) route.id.sliced = !gcloud.settings().queued_resource.empty();
  return pod;
}

}  // namespace tpu
