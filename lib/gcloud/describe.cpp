#include "gcloud/describe.h"

#include <fmt/format.h>

#include "base/errors.h"
#include "gcloud/messages.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;

std::vector<Description> describe_nodes(Gcloud& gcloud, const std::vector<Node>& nodes) {
  Strings names;
  for (const Node& node : nodes) names.push_back(node.name);
  return describe(gcloud, Resource::tpu, names);
}

std::string explain_end(const Description& description, const std::string& name) {
  if (description.missing()) return explain_failure(GcloudFailure::not_found, name);
  return fmt::format("{} is {}; create or start it again", name, description.state);
}

}  // namespace

std::vector<Description> describe(Gcloud& gcloud, Resource resource, const Strings& names) {
  std::vector<Command> commands;
  for (const std::string& name : names) {
    commands.push_back(Gcloud::command(gcloud_describe_argv(gcloud.settings(), resource, name)));
  }
  std::vector<Description> descriptions;
  for (const Captured& answer : gcloud.run(commands, /*quiet=*/true)) {
    const std::string& name = names[descriptions.size()];
    if (answer.status != 0 && classify_failure(answer.err) == GcloudFailure::not_found) {
      descriptions.push_back({Description::kNotFound});
      continue;
    }
    gcloud.relay(answer.err);
    if (answer.status != 0) throw_gcloud_failure(answer.err, name);
    descriptions.push_back(parse_description(answer.out, name));
  }
  return descriptions;
}

Description describe_target(Gcloud& gcloud) {
  const Resource resource =
      gcloud.settings().queued_resource.empty() ? Resource::tpu : Resource::queued_resource;
  return describe(gcloud, resource, {target_name(gcloud.settings())}).front();
}

void require_ready(const Description& description, const std::string& name) {
  if (description.missing() || description.finished()) throw PodGone(explain_end(description, name));
  if (description.ready()) return;
  throw std::runtime_error(
      fmt::format("{} is still {}; allow it more time with --wait", name, description.state));
}

Description wait_until_ready(Gcloud& gcloud, const std::function<void(const std::string&)>& show) {
  const Time deadline = Clock::now() + gcloud.settings().wait;
  constexpr int kMostFailures = 3;   // A wait of hours should outlast a hiccup of the API.
  int failures = kMostFailures - 1;  // But a first call that fails is a mistake in the settings.
  for (Duration pause = 1s;; pause = std::min<Duration>(pause * 3 / 2, 15s)) {
    Description description{"UNKNOWN"};
    try {
      description = describe_target(gcloud);
      failures = 0;
    } catch (const std::runtime_error&) {
      if (++failures >= kMostFailures) throw;
    }
    const auto left = std::chrono::duration_cast<Duration>(deadline - Clock::now());
    if (description.missing() && left <= Duration::zero()) {
      throw PodGone(fmt::format("{} was still not found after {}; check the name, --tpu_zone and --project",
                                target_name(gcloud.settings()), format_duration(gcloud.settings().wait)));
    }
    if (description.ready() || description.finished() || left <= Duration::zero()) {
      require_ready(description, target_name(gcloud.settings()));
      return description;
    }
    show(description.state);
    gcloud.loop().sleep(std::min(pause, left));
  }
}

Strings find_peers(Gcloud& gcloud, const Pod& pod) {
  Strings peers;
  size_t slice = 0;
  for (const Description& description : describe_nodes(gcloud, pod.nodes)) {
    const std::string& name = pod.nodes[slice++].name;
    if (description.missing() || description.finished()) throw PodGone(explain_end(description, name));
    append(peers, description.addresses);
  }
  if (peers.size() != pod.routes.size()) {
    throw std::runtime_error(
        fmt::format("gcloud describes {} where {} were connected; run tpu-config disconnect",
                    counted(peers.size(), "worker"), pod.routes.size()));
  }
  return peers;
}

std::optional<std::string> find_gone_node(Gcloud& gcloud, const std::vector<Node>& nodes) {
  try {
    auto node = nodes.begin();
    for (const Description& description : describe_nodes(gcloud, nodes)) {
      if (description.missing() || description.finished()) return explain_end(description, node->name);
      if (!node->id.empty() && description.id != node->id) {
        return node->name + " was deleted and made again; it needs its setup again";
      }
      ++node;
    }
  } catch (const std::runtime_error&) {
    // gcloud has said why. The workers' own outcomes stand.
  }
  return std::nullopt;
}

}  // namespace tpu
