#include "gcloud/description.h"

#include <fmt/format.h>

#include <ctime>
#include <nlohmann/json.hpp>

#include "base/letter_case.h"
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

Pricing pricing_of(const json& resource, const json& node) {
  const json none = json::object();
  const json scheduling = node.value("schedulingConfig", none);
  if (scheduling.value("spot", false) || scheduling.value("preemptible", false) ||
      resource.contains("spot") || resource.contains("bestEffort"))
    return Pricing::spot;
  for (const std::string& word :
       {resource.value("provisioningModel", ""), scheduling.value("provisioningModel", ""),
        node.value("labels", none).value(std::string(kPricingLabel), "")}) {
    if (parse_pricing(word) != Pricing::on_demand) return parse_pricing(word);
  }
  const bool is_reserved = scheduling.value("reserved", false) ||
                           !scheduling.value("reservationName", "").empty() ||
                           !resource.value("reservationName", "").empty() ||
                           resource.value("guaranteed", none).value("reserved", false);
  return is_reserved ? Pricing::reserved : Pricing::on_demand;
}

UnixMs expiry_of(const json& policy, UnixMs created) {
  const std::string moment =
      policy.value("validUntilTime", policy.value("validInterval", json::object()).value("endTime", ""));
  if (!moment.empty()) return parse_timestamp(moment);
  const Strings parts = words(policy.value("validUntilDuration", ""), ".s");  // "1800.5s"
  const auto seconds = parts.empty() ? std::nullopt : parse_number(parts.front());
  return seconds && *seconds < INT32_MAX && created != 0 ? created + static_cast<UnixMs>(*seconds) * 1000 : 0;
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
  const json shape = node.value("acceleratorConfig", none);
  found.topology = shape.value("topology", "");
  found.type = node.value("acceleratorType", "");
  if (found.type.empty()) found.type = type_of_topology(shape.value("type", ""), found.topology);
  found.is_ours = node.value("labels", none).value(std::string(kLabelKey), "") == kLabelValue;
  found.pricing = pricing_of(resource, node);
  found.is_spot = found.pricing == Pricing::spot;
  // healthDescription is no guide: it stays when the trouble has passed.
  const std::string health = resource.value("health", "HEALTHY");
  if (health != "HEALTHY" && health != "HEALTH_UNSPECIFIED") found.bad_health = health;
  if (state.is_object()) {
    const json error = state.value("failedData", none).value("error", none);
    found.initiator = state.value("stateInitiator", "");
    found.failure = join(words(error.value("message", "")), " ");
    found.failure_code = error.value("code", 0);
    found.valid_until = expiry_of(resource.value("queueingPolicy", none), found.created);
  }
  return found;
}

}  // namespace

std::string pricing_name(Pricing pricing) {
  switch (pricing) {
    case Pricing::spot:
      return "spot";
    case Pricing::flex_start:
      return "flex-start";
    case Pricing::reserved:
      return "reserved";
    case Pricing::on_demand:
      break;
  }
  return "on-demand";
}

Pricing parse_pricing(std::string word) {
  word = replace_all(lower_case(word), "_", "-");
  if (word == "spot") return Pricing::spot;
  if (word == "flex-start") return Pricing::flex_start;
  return word == "reserved" || word == "reservation-bound" ? Pricing::reserved : Pricing::on_demand;
}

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
