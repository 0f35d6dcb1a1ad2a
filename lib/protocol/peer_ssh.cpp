#include "protocol/peer_ssh.h"

#include <fmt/format.h>

#include <set>

#include "base/digest.h"
#include "base/shell.h"
#include "protocol/requests.h"

namespace tpu {
namespace {

/// Pods that share a home keep their keys apart.
std::string pod_name(const Strings& peers) {
  return digest(peers).substr(0, 12);
}

std::string folder_of(const Strings& peers) {
  return ".ssh/tpu-config/" + pod_name(peers);
}

}  // namespace

std::string host_file(const Strings& peers) {
  return folder_of(peers) + "/hosts";
}

std::string introduction_request(const Strings& peers) {
  return errand_request(worker_code({"peer_ssh.sh"}, "introduce", {{"pod", pod_name(peers)}}));
}

std::string trust_request(const Strings& peers, const std::vector<Result>& introductions) {
  Variables files = {{"pod", pod_name(peers)}};
  std::set<std::string> keys;
  for (const Result& introduction : introductions) {
    const std::string& peer = peers.at(static_cast<size_t>(introduction.id.rank));
    const std::string alias = fmt::format("worker-{}", introduction.id.rank);
    files["hosts"] += peer + " slots=1\n";
    files["config"] += fmt::format(
        "Host {0}\n  HostKeyAlias {1}\n  IdentityFile ~/{2}/key\n  UserKnownHostsFile ~/{2}/known_hosts\n"
        "  StrictHostKeyChecking yes\n",
        peer, alias, folder_of(peers));
    bool pinned = false;
    for (const std::string& line : split(introduction.answer, '\n')) {
      const auto [kind, value] = cut(line, ' ');
      if (!made_of(value, " +/=-_.@")) continue;
      if (kind == "key") keys.insert(value);
      if (kind == "port" || kind == "user") files["config"] += fmt::format("  {} {}\n", kind, value);
      if (kind == "host") files["known_hosts"] += fmt::format("{} {}\n", alias, value);
      pinned = pinned || kind == "host";
    }
    if (!pinned)
      throw std::runtime_error(label_of({introduction.id}) +
                               " could not read its own host key with ssh-keyscan");
  }
  return errand_request(
      worker_code({"peer_ssh.sh"}, "trust_peers " + quote_all({keys.begin(), keys.end()}), files));
}

}  // namespace tpu
