#include "target/host_list.h"

#include <fmt/format.h>

#include <set>

#include "base/files.h"
#include "base/ranges.h"

namespace tpu {
namespace {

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

}  // namespace

std::vector<Host> read_hosts(const Strings& values, const std::string& origin, Problems& problems) {
  std::vector<Host> hosts;
  std::set<Strings> seen;
  const auto add = [&](const std::string& list, const std::string& place) {
    for (const std::string& text : words(list, ", \t")) {
      problems.attempt(place, [&] {
        const Host& host = hosts.emplace_back(parse_host(text));
        if (!seen.insert({host.user, host.name, host.port}).second)
          throw BadInput(text + " is listed twice, and would run twice");
      });
    }
  };
  for (const std::string& value : values) {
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

}  // namespace tpu
