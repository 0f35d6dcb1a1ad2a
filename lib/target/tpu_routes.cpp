#include "target/tpu_routes.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "base/digest.h"
#include "gcloud/messages.h"
#include "gcloud/route_record.h"
#include "ssh/flags.h"
#include "ssh/runtime_folder.h"
#include "target/tpu_state.h"

extern "C" char** environ;  // NOLINT(readability-redundant-declaration): macOS does not declare it.

namespace tpu {
namespace {

struct SliceRoutes {
  std::string name;
  Captured gcloud;
  std::vector<CapturedRoute> routes;

  bool whole() const {
    return gcloud.status == 0 && !routes.empty() && routes.back().route.id.worker + 1 == std::ssize(routes);
  }
};

void ask_gcloud(Gcloud& gcloud, const TpuAddress& tpu, const std::vector<SliceRoutes*>& slices,
                const std::string& remote_command) {
  std::vector<Command> commands;
  for (const SliceRoutes* slice : slices) {
    commands.push_back(Gcloud::command(tpu.slice_argv(slice->name, remote_command)));
    const fs::path folder = scratch_folder() / random_hex(8);
    fs::create_directory(folder);
    fs::create_symlink(own_program(), folder / "ssh");
    commands.back().env["PATH"] = folder.string() + ":" + environment_value("PATH");
    commands.back().env[kRouteFolder] = folder.string();
  }
  std::vector<Captured> results = gcloud.run(commands);
  for (size_t i = 0; i < slices.size(); ++i) {
    slices[i]->gcloud = std::move(results[i]);
    slices[i]->routes = read_routes(commands[i].env[kRouteFolder]);
  }
}

/// An error of the API comes before gcloud has run anything, so asking again is safe.
void ask_patiently(Gcloud& gcloud, const TpuAddress& tpu, std::vector<SliceRoutes*> slices,
                   const std::string& remote_command) {
  const Time deadline = Clock::now() + tpu.connection.connect_timeout;
  for (Duration pause = std::chrono::seconds(1);; pause *= 2) {
    ask_gcloud(gcloud, tpu, slices, remote_command);
    std::erase_if(slices, [](const SliceRoutes* slice) {
      return slice->gcloud.status == 0 || !contains(slice->gcloud.err, "ERROR: (gcloud.") ||
             !slice->gcloud.out.empty() || contains(slice->gcloud.err, "SSH: Attempting") ||
             classify_failure(slice->gcloud.err) != GcloudFailure::passing;
    });
    if (slices.empty() || Clock::now() + pause > deadline) return;
    gcloud.narrator().on_notice("asking gcloud again in " + format_duration(pause));
    gcloud.loop().sleep(pause);
  }
}

/// Two gclouds that both find no key would both make one. The lock is held only if there is none.
Descriptor await_right_to_make_key(Gcloud& gcloud, const TpuAddress& tpu) {
  const std::string& named = tpu.connection.ssh_key_file;
  const std::string key = named.empty() ? (home_folder() / ".ssh/google_compute_engine").string() : named;
  Descriptor lock = open_file(runtime_folder(), O_RDONLY);
  while (!try_lock(lock)) gcloud.loop().sleep(Duration(20));
  return is_present(key) && is_present(key + ".pub") ? Descriptor() : std::move(lock);
}

std::string advice_if_unreachable(const ConnectionSpec& connection) {
  if (connection.tunnel_through_iap) return "check that its firewall admits 35.235.240.0/20 to port 22";
  if (connection.internal_ip)
    return "--internal_ip works only from inside its network; from outside, use --tunnel_through_iap";
  return "if there is no route to its public address, add --tunnel_through_iap, or --internal_ip from inside "
         "its network";
}

Strings slice_names(Gcloud& gcloud, const TpuAddress& tpu) {
  const std::string name = tpu.name();
  if (tpu.resource() == Resource::tpu) return {name};
  const Description resource = describe_target(gcloud, tpu);
  require_ready(resource, name);
  if (resource.nodes.empty()) throw std::runtime_error(name + " has no TPU");
  return resource.nodes;
}

/// `usual_size` stands in for a slice that gave no routes, so that the others keep their ranks.
void add_slice(const SliceRoutes& slice, size_t usual_size, const std::string& key, Pod& pod) {
  const int index = static_cast<int>(pod.slices.size());
  pod.slices.push_back({slice.name, slice.whole() ? slice.routes.front().node_id : ""});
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

/// The account, project and zone that gcloud would use where we name none.
std::string active_configuration() {
  const fs::path folder = folder_from("CLOUDSDK_CONFIG", home_folder() / ".config/gcloud");
  std::string name = environment_value("CLOUDSDK_ACTIVE_CONFIG_NAME");
  if (name.empty()) name = trim(read_or_empty(folder / "active_config"));
  return read_or_empty(folder / "configurations" / ("config_" + (name.empty() ? "default" : name)));
}

}  // namespace

std::string pod_key(const TpuAddress& tpu) {
  Strings parts;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with("CLOUDSDK_")) parts.emplace_back(*entry);
  }
  std::ranges::sort(parts);
  append(parts, tpu.slice_argv(tpu.name(), ""));
  append(parts,
         {tpu.target.queued_resource, active_configuration(), ssh_config_text(ssh_flag_words(tpu.connection)),
          home_folder().string(), environment_value("USER"), environment_value("LOGNAME")});
  if (!tpu.connection.ssh_key_file.empty())
    parts.push_back(fs::absolute(tpu.connection.ssh_key_file).string());
  return target_prefix(tpu.name()) + digest(parts).substr(0, 16);
}

std::variant<Pod, RanWithoutUs> capture_routes(Gcloud& gcloud, const TpuAddress& tpu,
                                               const std::optional<std::string>& plain_script) {
  std::vector<SliceRoutes> slices;
  for (const std::string& name : slice_names(gcloud, tpu)) slices.push_back({name});
  std::vector<SliceRoutes*> others;
  for (size_t i = 1; i < slices.size(); ++i) others.push_back(&slices[i]);
  // The first goes alone, since several gclouds would race to create a missing key.
  Descriptor lock = await_right_to_make_key(gcloud, tpu);
  ask_patiently(gcloud, tpu, {&slices.front()}, plain_script.value_or("true"));
  lock = Descriptor();
  ask_patiently(gcloud, tpu, others, "true");

  const auto whole = std::ranges::find_if(slices, &SliceRoutes::whole);
  if (whole == slices.end()) {
    const SliceRoutes& first = slices.front();
    if (plain_script && first.routes.empty() && first.gcloud.status == 0)
      return RanWithoutUs{first.gcloud.out};
    for (const std::string& line : words(first.gcloud.out, "\n")) gcloud.narrator().on_notice(line);
    if (first.gcloud.status != 0) throw_gcloud_failure(first.gcloud.err, first.name);
    throw std::runtime_error(
        "gcloud did not start ssh from PATH for every worker, so nothing was run; "
        "a plain run can use --gcloud_only");
  }
  Pod pod{.access = {.managed = true,
                     .if_unreachable = advice_if_unreachable(tpu.connection),
                     .if_refused =
                         "a new key can take a minute to arrive; else check USER@ and your OS Login role"}};
  const std::string key = pod_key(tpu);
  for (const SliceRoutes& slice : slices) add_slice(slice, whole->routes.size(), key, pod);
  for (Route& route : pod.routes) route.id.sliced = tpu.resource() == Resource::queued_resource;
  return pod;
}

}  // namespace tpu
