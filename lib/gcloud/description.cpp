#include "gcloud/description.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace tpu {
namespace {

using nlohmann::json;

Strings nodes_of(const json& resource, const std::string& name) {
  Strings nodes;
  for (const json& spec : resource.value("tpu", json::object()).value("nodeSpec", json::array())) {
    const json many = spec.value("multisliceParams", spec.value("multiNodeParams", json::object()));
    if (many.empty()) nodes.push_back(spec.value("nodeId", name));
    for (int i = 0; i < many.value("nodeCount", 0); ++i) {
      nodes.push_back(fmt::format("{}-{}", many.value("nodeIdPrefix", name), i));
    }
  }
  return nodes;
}

Strings addresses_of(const json& node) {
  // A worker has one endpoint a network, and gcloud uses the first.
  const size_t networks = std::max<size_t>(1, node.value("networkConfigs", json::array()).size());
  const json endpoints = node.value("networkEndpoints", json::array());
  Strings addresses;
  for (size_t i = 0; i < endpoints.size(); i += networks)
    addresses.push_back(endpoints[i].value("ipAddress", ""));
  return addresses;
}

}  // namespace

bool Description::finished() const {
  const Strings ends =
      words("PREEMPTED TERMINATED STOPPED STOPPING DELETING HIDDEN FAILED SUSPENDING SUSPENDED");
  return std::ranges::count(ends, state) != 0;
}

Description parse_description(std::string_view text, const std::string& name) {
  try {
    const json resource = json::parse(text);
    const json state = resource.value("state", json("STATE_UNSPECIFIED"));
    return {state.is_object() ? state.value("state", "STATE_UNSPECIFIED") : state.get<std::string>(),
            resource.value("id", ""), addresses_of(resource), nodes_of(resource, name)};
  } catch (const json::exception& error) {
    throw std::runtime_error(fmt::format("cannot read gcloud's description of {}: {}", name, error.what()));
  }
}

}  // namespace tpu
