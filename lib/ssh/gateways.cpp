#include "ssh/gateways.h"

#include <fmt/format.h>

namespace tpu {
namespace {

constexpr Duration kGatewayPatience = std::chrono::seconds(15);
// If IAP itself refuses us, trying a whole slice one by one would take minutes.
constexpr int kMostFailedGateways = 3;

/// The VM that gcloud's tunnel leads to; the others of its network know it by that name. Empty if none.
std::string tunnelled_vm(const Route& route) {
  for (const std::string& option : route.options) {
    if (!option.starts_with("ProxyCommand")) continue;
    const Strings parts = words(option, " '");
    const auto verb = std::ranges::find(parts, "start-iap-tunnel");
    if (parts.end() - verb > 1 && made_of(verb[1], "-_.")) return verb[1];
  }
  return "";
}

}  // namespace

const Route* Gateways::choose(const Route& route, const std::function<bool(const Route&)>& is_connected) {
  if (alone_.contains(route.id.rank) || tunnelled_vm(route).empty()) return &route;
  Gateway& gateway = by_slice_[route.id.slice];
  if (gateway.route != nullptr && gateway.route != &route) {
    if (is_connected(*gateway.route)) {
      gateway = {gateway.route};
      return gateway.route;
    }
    if (gateway.connecting_since && Clock::now() - *gateway.connecting_since > kGatewayPatience)
      note_failure(*gateway.route, *gateway.route);
    if (gateway.connecting_since && gateway.failures < kMostFailedGateways) return nullptr;
  }
  gateway = {&route, Clock::now(), gateway.failures};
  return &route;
}

void Gateways::note_failure(const Route& route, const Route& gateway) {
  Gateway& current = by_slice_[route.id.slice];
  if (&route != &gateway) {
    alone_.insert(route.id.rank);
  } else if (current.route == &route) {
    current = {nullptr, std::nullopt, current.failures + 1};
  }
}

std::string Gateways::jump_option(const Route& route, const std::string& socket) {
  // The inner ProxyCommand keeps ssh from connecting by itself if the master has gone.
  return fmt::format("ProxyCommand=ssh -F /dev/null -S {} -o ProxyCommand=false -W {}:%p gateway", socket,
                     tunnelled_vm(route));
}

}  // namespace tpu
