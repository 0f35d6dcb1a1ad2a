#include "pods/short_timeout.h"

#include "ssh/runtime_folder.h"

namespace tpu {
namespace {

constexpr Duration kKeyDelay = std::chrono::seconds(60);
/// An IAP tunnel has to start a gcloud, renew its token and open a WebSocket before ssh can begin.
constexpr Duration kProxyDelay = std::chrono::seconds(20);
constexpr const char* kNewKeyNote = "new-key";

bool has_proxy(const Route& route) {
  return std::ranges::any_of(route.options, [](const std::string& option) {
    return option.starts_with("-J") || contains(option, "ProxyCommand") || contains(option, "ProxyJump");
  });
}

}  // namespace

void note_new_key(const std::string& name) {
  keep_note(target_prefix(name) + kNewKeyNote, std::to_string(unix_now()));
}

Duration short_connect_timeout(const Pod& pod, Duration wanted) {
  if (std::ranges::any_of(pod.routes, has_proxy)) wanted = std::max(wanted, kProxyDelay);
  if (!pod.access.managed || pod.routes.empty()) return wanted;
  const std::string prefix = cut(pod.routes.front().socket, '-').first + "-";
  const auto sent = static_cast<UnixMs>(parse_number(read_note(prefix + kNewKeyNote)).value_or(0));
  return std::max(wanted, std::min(kKeyDelay, kKeyDelay - Duration(unix_now() - sent)));
}

}  // namespace tpu
