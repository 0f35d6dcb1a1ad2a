#include "pods/group/ranks.h"

#include <fmt/format.h>

#include "base/errors.h"
#include "config/values.h"

namespace tpu {
namespace {

/// tpu-env has lines such as WORKER_ID: '3'.
std::string from_tpu_env(const Metadata& metadata, const std::string& key) {
  for (const std::string& line : split(value_in(metadata, "tpu-env"), '\n')) {
    const Strings parts = words(line, ": '\"\r");
    if (parts.size() == 2 && parts[0] == key) return parts[1];
  }
  return "";
}

std::optional<std::uint64_t> stated_number(const Metadata& metadata) {
  const auto number = parse_number(trim(value_in(metadata, "agent-worker-number")));
  return number ? number : parse_number(from_tpu_env(metadata, "WORKER_ID"));
}

bool is_whole_tpu(const Metadata& metadata) {
  const std::string type = value_in(metadata, "accelerator-type");
  try {
    return workers_of_type(type.empty() ? from_tpu_env(metadata, "ACCELERATOR_TYPE") : type) == 1;
  } catch (const BadInput&) {
    return false;  // A type that is newer than we are.
  }
}

}  // namespace

std::optional<std::uint64_t> worker_number(const Metadata& metadata) {
  return is_whole_tpu(metadata) ? std::nullopt : stated_number(metadata);
}

bool tells_of_tpu(const Metadata& metadata) {
  return stated_number(metadata).has_value();
}

std::optional<std::vector<size_t>> order_by_number(const std::vector<Vm>& vms, const std::string& group) {
  const auto refusal = [&](const std::string& why) {
    return std::runtime_error(
        fmt::format("{} cannot be ranked, as {}; if it is still starting, try again, and otherwise resize it "
                    "to 0 and back",
                    group, why));
  };
  std::map<std::uint64_t, size_t> by_number;
  const Vm* unnumbered = nullptr;
  for (size_t i = 0; i < vms.size(); ++i) {
    const auto number = worker_number(vms[i].metadata);
    if (!number) {
      unnumbered = &vms[i];
    } else if (const auto [first, is_new] = by_number.emplace(*number, i); !is_new) {
      throw refusal(
          fmt::format("{} and {} are both worker {}", vms[first->second].name, vms[i].name, *number));
    }
  }
  if (by_number.empty()) return std::nullopt;
  if (unnumbered != nullptr) throw refusal(unnumbered->name + " has no worker number");
  std::vector<size_t> order;
  for (const auto& [number, index] : by_number) {
    if (number != order.size()) throw refusal(fmt::format("no VM is worker {}", order.size()));
    order.push_back(index);
  }
  return order;
}

Metadata parse_identity(std::string_view answer) {
  Metadata metadata;
  for (const std::string& line : words(answer, "\n")) {
    const auto [key, value] = cut(line, ' ');
    std::string& whole = metadata[key];
    whole += (whole.empty() ? "" : "\n") + value;
  }
  return metadata;
}

}  // namespace tpu
