#include "target.h"

#include <fmt/format.h>

#include "base/ranges.h"
#include "config/values.h"
#include "gcloud/describe.h"
#include "gcloud/hand_over.h"
#include "gcloud/pod_memory.h"
#include "ssh/hosts.h"
#include "ssh/masters.h"

namespace tpu {
namespace {

/// Throws unless every index is below `count`.
void require_within(const Indexes& indexes, int count, std::string_view flag, std::string_view noun) {
  if (indexes.empty() || *indexes.rbegin() < count) return;
  throw BadInput(
      fmt::format("{}: there is no {} {}; the last is {}", flag, noun, *indexes.rbegin(), count - 1));
}

void check_slice_size(const Settings& settings, int size) {
  require_within(parse_ranges(settings.worker), size, "--worker", "worker");
  if (!settings.num_tpu_hosts && settings.tpu_type.empty()) return;
  const int expected = settings.num_tpu_hosts ? *settings.num_tpu_hosts : workers_of_type(settings.tpu_type);
  if (size == expected) return;
  throw BadInput(fmt::format("this pod has {}, but {} means {}; check the pod's name, or change that setting",
                             counted(static_cast<size_t>(size), "worker"),
                             settings.num_tpu_hosts ? "num_tpu_hosts" : "tpu_type " + settings.tpu_type,
                             expected));
}

bool is_warm(const Settings& settings, const Pod& pod) {
  try {
    return std::ranges::all_of(choose_routes(settings, pod),
                               [](const Route* route) { return Masters::is_warm(*route); });
  } catch (const BadInput&) {
    return false;  // It may have been made again in another size.
  }
}

}  // namespace

bool names_target(const Settings& settings) {
  return !settings.hosts.empty() || !target_name(settings).empty();
}

std::optional<Pod> check_target(const Settings& settings, Problems& problems) {
  // A name that was refused has been reported already.
  const bool attempted = !(settings.origin("tpu_name") + settings.origin("queued_resource")).empty();
  if (!names_target(settings) && !attempted && !settings.incomplete) {
    problems.add("",
                 "no TPU is named; add --tpu_name NAME, or set tpu_name in tpu-config.toml (or use --hosts)");
  }
  if (settings.hosts.empty()) return std::nullopt;
  Pod pod = pod_of_hosts(settings, problems);
  if (problems.empty()) problems.attempt("", [&] { choose_routes(settings, pod); });
  return pod;
}

std::string announcement(const Settings& settings) {
  std::string text = shorten(settings.hosts.empty() ? settings.tpu_name + settings.queued_resource
                                                    : join(settings.hosts, ","));
  if (settings.hosts.empty()) {
    text += " in " + (settings.tpu_zone.empty() ? "gcloud's default zone" : settings.tpu_zone);
    if (!settings.project.empty()) text += " of " + settings.project;
  }
  if (settings.node != "all") text += ", node " + settings.node;
  if (settings.worker != "all") text += ", worker " + settings.worker;
  if (!settings.files_read.empty()) text += " (read " + join(settings.files_read, ", ") + ")";
  return "tpu-config: " + text;
}

bool await_target(Context& context) {
  const Settings& settings = context.settings;
  if (settings.wait == Duration::zero() || !settings.hosts.empty()) return false;
  const Time began = Clock::now();
  std::string shown;
  const Description ready = wait_until_ready(context.gcloud, [&](const std::string& state) {
    if (state != shown) {
      context.console.say(fmt::format("waiting for {}: {}", target_name(settings),
                                      state == Description::kNotFound ? "it does not exist yet" : state));
    }
    shown = state;
    context.console.set_status(
        fmt::format("waited {} of {}", format_elapsed(Clock::now() - began), format_duration(settings.wait)));
  });
  if (!shown.empty()) context.console.say(fmt::format("{} is {}", target_name(settings), ready.state));
  // Masters to a pod that has been replaced look alive for some seconds more.
  const auto known = recall_pod(settings);
  if (known && (!shown.empty() || (!ready.id.empty() && ready.id != known->nodes.front().id)))
    forget_pod(settings);
  return true;
}

Pod find_tpu(Context& context, const std::optional<std::string>& plain_command) {
  const Settings& settings = context.settings;
  const bool persists = settings.persist > Duration::zero();
  if (const auto known = persists ? recall_pod(settings) : std::nullopt; known && is_warm(settings, *known))
    return *known;
  context.console.set_status("asking gcloud for the workers");
  Pod pod = hand_over(context.gcloud, plain_command);
  if (persists) remember_pod(settings, pod);
  return pod;
}

std::vector<const Route*> choose_routes(const Settings& settings, const Pod& pod) {
  const Indexes slices = parse_ranges(settings.node);
  const Indexes workers = parse_ranges(settings.worker);
  require_within(slices, pod.routes.back().id.slice + 1, "--node", "node");
  std::vector<const Route*> chosen;
  for (const Route& route : pod.routes) {
    if (!slices.empty() && !slices.contains(route.id.slice)) continue;
    const bool ends_slice = &route == &pod.routes.back() || (&route + 1)->id.slice != route.id.slice;
    if (ends_slice) check_slice_size(settings, route.id.worker + 1);
    if (workers.empty() || workers.contains(route.id.worker)) chosen.push_back(&route);
  }
  return chosen;
}

}  // namespace tpu
