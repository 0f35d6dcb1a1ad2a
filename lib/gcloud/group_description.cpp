#include "gcloud/group_description.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "gcloud/description.h"

namespace tpu {
namespace {

using nlohmann::json;

std::string last_part(const std::string& url) {
  return url.substr(url.rfind('/') + 1);
}

json object_at(const json& parent, const char* key) {
  return parent.value(key, json::object());
}

json array_at(const json& parent, const char* key) {
  return parent.value(key, json::array());
}

/// These go into an argv and into ssh's ProxyCommand, so they must be plain words.
std::string plain_word(const std::string& text) {
  if (text.empty() || (made_of(text, "-_.:") && !text.starts_with('-'))) return text;
  throw std::runtime_error(fmt::format("gcloud gave \"{}\" as a name or an address", shorten(text)));
}

Hardware hardware_of(const json& vm) {
  const json scheduling = object_at(vm, "scheduling");
  return {last_part(vm.value("machineType", "")),
          scheduling.value("provisioningModel", "") == "SPOT" || scheduling.value("preemptible", false)};
}

Hardware template_of(const json& resource) {
  return hardware_of(resource.at("properties"));
}

Member member_of(const json& entry) {
  const std::string url = entry.value("instance", "");  // .../zones/ZONE/instances/NAME
  const Strings path = split(url, '/');
  Member member{entry.value("name", last_part(url)), path.size() > 2 ? path[path.size() - 3] : "",
                entry.value("id", ""), entry.value("instanceStatus", ""), entry.value("currentAction", "")};
  if (member.action == "NONE") member.action.clear();
  for (const json& error : array_at(object_at(object_at(entry, "lastAttempt"), "errors"), "errors"))
    member.failure = error.value("message", error.value("code", ""));
  return member;
}

/// gcloud takes the first that it finds.
std::string external_address_of(const json& interfaces) {
  for (const json& interface : interfaces) {
    for (const auto& [list, key] :
         {std::pair("accessConfigs", "natIP"), {"ipv6AccessConfigs", "externalIpv6"}}) {
      const json configs = array_at(interface, list);
      if (!configs.empty() && configs.at(0).contains(key)) return configs.at(0).at(key);
    }
  }
  return "";
}

Vm vm_of(const json& entry) {
  const json interfaces = array_at(entry, "networkInterfaces");
  const json first = interfaces.empty() ? json::object() : interfaces.at(0);
  Vm vm{.name = plain_word(entry.at("name")),
        .zone = plain_word(last_part(entry.at("zone"))),
        .id = plain_word(entry.at("id")),
        .status = entry.at("status"),
        .internal_address = plain_word(first.value("networkIP", first.value("ipv6Address", ""))),
        .external_address = plain_word(external_address_of(interfaces)),
        .hardware = hardware_of(entry),
        .created = parse_timestamp(entry.value("creationTimestamp", "")),
        .stopped = parse_timestamp(entry.value("lastStopTimestamp", "")),
        .started = parse_timestamp(entry.value("lastStartTimestamp", ""))};
  for (const json& item : array_at(object_at(entry, "metadata"), "items"))
    vm.metadata[item.at("key")] = item.value("value", "");
  return vm;
}

Preemption preemption_of(const json& operation) {
  return {operation.value("targetId", ""), parse_timestamp(operation.value("insertTime", ""))};
}

bool has_failed_slice(const json& group) {
  const json slices = array_at(object_at(group, "status"), "appliedAcceleratorTopologies");
  return std::any_of(slices.begin(), slices.end(),
                     [](const json& slice) { return slice.value("state", "") == "FAILED"; });
}

Group group_of(const json& entry) {
  const bool is_regional = entry.contains("region");
  return {.name = entry.at("name"),
          .place = last_part(entry.at(is_regional ? "region" : "zone")),
          .is_regional = is_regional,
          .size = entry.at("targetSize"),
          .parked = entry.value("targetStoppedSize", 0) + entry.value("targetSuspendedSize", 0),
          .has_workload_policy = !object_at(entry, "resourcePolicies").value("workloadPolicy", "").empty(),
          .repairs =
              object_at(entry, "instanceLifecyclePolicy").value("defaultActionOnFailure", "") != "DO_NOTHING",
          .template_url = entry.value("instanceTemplate", ""),
          .has_failed_slice = has_failed_slice(entry)};
}

template <typename Read>
auto read_one(std::string_view text, Read read) {
  try {
    return read(json::parse(text));
  } catch (const json::exception& error) {
    throw std::runtime_error(fmt::format("cannot read gcloud's answer: {}", error.what()));
  }
}

template <typename Read>
auto read_each(std::string_view text, Read read) {
  return read_one(text, [&](const json& list) {
    std::vector<decltype(read(list))> all;
    for (const json& entry : list.get_ref<const json::array_t&>()) all.push_back(read(entry));
    return all;
  });
}

}  // namespace

bool Hardware::is_tpu() const {
  // ct5p-hightpu-4t, ct6e-standard-4t, tpu7x-standard-4t.
  return machine.starts_with("tpu") || (machine.starts_with("ct") && parse_number(machine.substr(2, 1)));
}

bool Group::owns(const Vm& vm) const {
  return value_in(vm.metadata, "created-by")
      .ends_with(fmt::format("/{}/instanceGroupManagers/{}", place, name));
}

std::vector<Member> parse_members(std::string_view text) {
  return read_each(text, member_of);
}

std::vector<Vm> parse_vms(std::string_view text) {
  return read_each(text, vm_of);
}

std::vector<Preemption> parse_preemptions(std::string_view text) {
  return read_each(text, preemption_of);
}

Group parse_group(std::string_view text) {
  return read_one(text, group_of);
}

std::vector<Group> parse_groups(std::string_view text) {
  return read_each(text, group_of);
}

Hardware parse_template(std::string_view text) {
  return read_one(text, template_of);
}

std::map<std::string, Hardware> parse_templates(std::string_view text) {
  const auto all = read_each(
      text, [](const json& entry) { return std::pair(entry.value("selfLink", ""), template_of(entry)); });
  return {all.begin(), all.end()};
}

std::string value_in(const Metadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? "" : found->second;
}

std::string machine_for(const std::string& tpu_type) {
  const std::string family = cut(tpu_type, '-').first;
  if (family == "v5e" || family == "v5litepod") return "ct5lp-hightpu-4t";
  if (family == "v5p") return "ct5p-hightpu-4t";
  if (family == "v4") return "ct4p-hightpu-4t";
  return (family.starts_with('v') ? "ct" + family.substr(1) : family) + "-standard-4t";
}

}  // namespace tpu
