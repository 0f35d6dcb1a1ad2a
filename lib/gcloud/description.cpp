#include "gcloud/description.h"

#include <fmt/format.h>

#include <ctime>
#include <nlohmann/json.hpp>

#include "base/ranges.h"
#include "gcloud/creation.h"

namespace tpu {
namespace {

using nlohmann::json;

Strings nodes_of(const json& resource, const std::string& name) {
  Strings nodes;
  for (const json& spec : resource.value("tpu", json::object()).value("nodeSpec", json::array())) {
    const json many = spec.value("multisliceParams", spec.value("multiNodeParams", json::object()));
    if (many.empty()) nodes.push_back(spec.value("nodeId", name));
    for (int i = 0; i < std::min(many.value("nodeCount", 0), kMostWorkers); ++i) {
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

Description describe_resource(const json& resource, const std::string& name) {
  const json none = json::object();
  const json state = resource.value("state", json("STATE_UNSPECIFIED"));
  Description found{state.is_object() ? state.value("state", "STATE_UNSPECIFIED") : state.get<std::string>(),
                    resource.value("id", ""), addresses_of(resource), nodes_of(resource, name)};
  const Strings path = split(resource.value("name", ""), '/');  // projects/P/locations/ZONE/KIND/NAME
  found.name = path.empty() ? "" : path.back();
  if (path.size() > 3) found.zone = path[3];
  found.created = parse_timestamp(resource.value("createTime", ""));

  // A queued resource has no type or labels of its own.
  const json specs = resource.value("tpu", none).value("nodeSpec", json::array());
  const json node = specs.empty() ? resource : specs.at(0).value("node", none);
  const json scheduling = node.value("schedulingConfig", none);
  found.type = node.value("acceleratorType", "");
  found.is_ours = node.value("labels", none).value(std::string(kLabelKey), "") == kLabelValue;
  found.is_spot = scheduling.value("spot", false) || scheduling.value("preemptible", false) ||
                  resource.contains("spot") || resource.contains("bestEffort") ||
                  resource.value("provisioningModel", "") == "SPOT";
  if (state.is_object()) {
    const json error = state.value("failedData", none).value("error", none);
    constexpr int kDeadlineExceeded = 4;
    found.initiator = found.state == "SUSPENDED" ? state.value("stateInitiator", "") : "";
    found.failure = error.value("message", "");
    found.has_expired = error.value("code", 0) == kDeadlineExceeded || contains(found.failure, "expired");
  }
  return found;
}

}  // namespace

UnixMs parse_timestamp(const std::string& text) {
  std::tm parts{};
  if (strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts) == nullptr) return 0;
  // Compute Engine gives Pacific time, ending in -07:00 or -08:00.
  const std::string zone = text.substr(text.size() - 6);
  const auto two_digits = [&](size_t at) {
    return static_cast<UnixMs>(parse_number(zone.substr(at, 2)).value_or(0));
  };
  const UnixMs sign = zone[0] == '-' ? -1 : zone[0] == '+' ? 1 : 0;
  return (UnixMs{timegm(&parts)} - sign * (two_digits(1) * 3600 + two_digits(4) * 60)) * 1000;
}

bool Description::finished() const {
  const Strings ends =
      words("PREEMPTED TERMINATED STOPPED STOPPING DELETING HIDDEN FAILED SUSPENDING SUSPENDED");
  return std::ranges::count(ends, state) != 0;
}

Description parse_description(std::string_view text, const std::string& name) {
  try {
    return describe_resource(json::parse(text), name);
  } catch (const json::exception& error) {
    throw std::runtime_error(fmt::format("cannot read gcloud's description of {}: {}", name, error.what()));
  }
}

std::vector<Description> parse_descriptions(std::string_view text) {
  try {
    std::vector<Description> all;
    for (const json& resource : json::parse(text).get<json::array_t>())
      all.push_back(describe_resource(resource, ""));
    return all;
  } catch (const json::exception& error) {
    throw std::runtime_error(fmt::format("cannot read gcloud's list: {}", error.what()));
  }
}

}  // namespace tpu
