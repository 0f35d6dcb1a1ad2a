#include "ssh/hosts.h"

#include <fmt/format.h>

#include <set>

#include "base/digest.h"
#include "base/ranges.h"
#include "ssh/runtime_folder.h"

namespace tpu {
namespace {

struct Host {
  std::string user;
  std::string name;
  std::string port;
};

Host parse_host(const std::string& text) {
  Host host{"", text, ""};
  const size_t at = text.rfind('@');
  if (at != std::string::npos) host = {text.substr(0, at), text.substr(at + 1), ""};
  // Several colons are an IPv6 address, which takes a port only in brackets.
  const bool has_port = contains(host.name, "]:") || std::ranges::count(host.name, ':') == 1;
  if (has_port) {
    host.port = host.name.substr(host.name.rfind(':') + 1);
    host.name.erase(host.name.rfind(':'));
  }
  if (host.name.starts_with('[') && host.name.ends_with(']'))
    host.name = host.name.substr(1, host.name.size() - 2);
  const auto port = parse_number(host.port).value_or(0);
  if (text.starts_with('-') || host.name.starts_with('-') || !made_of(host.name, "-_.:%") ||
      (at != std::string::npos && !made_of(host.user, "-_.@")) || (has_port && (port < 1 || port > 65535))) {
    throw BadInput(fmt::format("\"{}\" is not [USER@]HOST[:PORT]", clip(text, 80)));
  }
  return host;
}

std::vector<Host> read_hosts(const Settings& settings, Problems& problems) {
  std::vector<Host> hosts;
  std::set<Strings> seen;
  const auto add = [&](const std::string& list, const std::string& origin) {
    for (const std::string& text : words(list, ", \t")) {
      problems.attempt(origin, [&] {
        const Host& host = hosts.emplace_back(parse_host(text));
        if (!seen.insert({host.user, host.name, host.port}).second)
          throw BadInput(text + " is listed twice, and would run twice");
      });
    }
  };
  const std::string origin = settings.origin("hosts");
  for (const std::string& value : settings.hosts) {
    if (!value.starts_with('@')) {
      add(value, origin);
      continue;
    }
    problems.attempt(origin, [&] {
      int number = 0;
      for (const std::string& line : split(read_text(value.substr(1), kConfigLimit), '\n')) {
        add(cut(line, '#').first, fmt::format("{}:{}", value.substr(1), ++number));
      }
    });
  }
  if (hosts.empty() && problems.empty())
    problems.add(origin, "names no host; list them, one a line in a file");
  if (hosts.size() > kMostWorkers) problems.add(origin, fmt::format("names over {} hosts", kMostWorkers));
  return hosts;
}

}  // namespace

Strings ssh_flag_words(const Settings& settings) {
  return words(join(settings.ssh_flag, " "));
}

std::string ssh_config_text(const Strings& flags) {
  fs::path path = home_folder() / ".ssh/config";
  for (size_t i = 0; i < flags.size(); ++i) {
    if (flags[i].starts_with("-F"))
      path = flags[i] == "-F" && i + 1 < flags.size() ? flags[i + 1] : flags[i].substr(2);
  }
  return read_or_empty(path);
}

Pod pod_of_hosts(const Settings& settings, Problems& problems) {
  Strings options = ssh_flag_words(settings);
  const std::string config = digest({ssh_config_text(options)});
  if (!settings.ssh_key_file.empty()) append(options, {"-i", fs::absolute(settings.ssh_key_file).string()});
  Pod pod;
  for (const Host& host : read_hosts(settings, problems)) {
    const int index = static_cast<int>(pod.routes.size());
    Route route{{0, index, index}, options, host.user.empty() ? host.name : host.user + "@" + host.name};
    if (!host.port.empty()) route.options.insert(route.options.begin(), {"-p", host.port});
    route.socket = target_prefix(host.name) +
                   digest({config, route.destination, join(route.options, "\n")}).substr(0, 16);
    pod.routes.push_back(route);
    pod.peers.push_back(host.name);
  }
  return pod;
}

}  // namespace tpu
