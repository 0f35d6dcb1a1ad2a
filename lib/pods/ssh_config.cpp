#include "pods/ssh_config.h"

#include <fmt/format.h>

#include <map>

#include "base/letter_case.h"
#include "gcloud/route_record.h"
#include "process/batch.h"

namespace tpu {
namespace {

struct SshOption {
  std::string keyword, value;
};

/// As one argument of a line.
std::string config_word(const std::string& text) {
  if (text.find_first_of(" \t\"'\\#=") == std::string::npos) return text;
  return '"' + replace_all(replace_all(text, "\\", "\\\\"), "\"", "\\\"") + '"';
}

/// What follows -o is a line of a config file already.
SshOption split_option(std::string_view text) {
  text = trim(text);
  const size_t end = std::min(text.find_first_of(" \t="), text.size());
  return {std::string(text.substr(0, end)),
          std::string(text.substr(std::min(text.find_first_not_of(" \t=", end), text.size())))};
}

/// A file has a space where -L and -R have the colon between the two ends.
std::string forward_ends(std::string ends) {
  std::vector<size_t> colons;
  bool is_in_address = false;
  for (size_t i = 0; i < ends.size(); ++i) {
    if (ends[i] == '[' || ends[i] == ']') is_in_address = ends[i] == '[';
    if (ends[i] == ':' && !is_in_address) colons.push_back(i);
  }
  const size_t from_end = !colons.empty() && ends[colons.back() + 1] == '/' ? 1 : 2;
  if (colons.size() >= from_end) ends[colons[colons.size() - from_end]] = ' ';
  return ends;
}

/// ssh's flags that take no value. Those with no keyword concern one session, and not the way to the host.
const std::map<char, SshOption>& ssh_switches() {
  static const std::map<char, SshOption> switches = {{'4', {"AddressFamily", "inet"}},
                                                     {'6', {"AddressFamily", "inet6"}},
                                                     {'A', {"ForwardAgent", "yes"}},
                                                     {'a', {"ForwardAgent", "no"}},
                                                     {'C', {"Compression", "yes"}},
                                                     {'g', {"GatewayPorts", "yes"}},
                                                     {'K', {"GSSAPIAuthentication", "yes"}},
                                                     {'k', {"GSSAPIDelegateCredentials", "no"}},
                                                     {'q', {"LogLevel", "QUIET"}},
                                                     {'v', {"LogLevel", "DEBUG"}},
                                                     {'X', {"ForwardX11", "yes"}},
                                                     {'Y', {"ForwardX11", "yes"}},
                                                     {'x', {"ForwardX11", "no"}},
                                                     {'T', {}},
                                                     {'t', {}},
                                                     {'n', {}},
                                                     {'N', {}}};
  return switches;
}

SshOption option_for(char flag, const std::string& value) {
  static const std::map<char, std::string> keywords = {
      {'B', "BindInterface"}, {'b', "BindAddress"},    {'c', "Ciphers"},      {'D', "DynamicForward"},
      {'e', "EscapeChar"},    {'I', "PKCS11Provider"}, {'i', "IdentityFile"}, {'J', "ProxyJump"},
      {'l', "User"},          {'m', "MACs"},           {'p', "Port"}};
  if (flag == 'o') return split_option(value);
  if (flag == 'F') return {};  // with_user_ssh_config has read it.
  if (flag == 'L' || flag == 'R')
    return {flag == 'L' ? "LocalForward" : "RemoteForward", forward_ends(value)};
  if (!keywords.contains(flag))
    throw std::runtime_error(
        fmt::format("ssh's -{} has no place in a config file; drop it from --ssh_flag", flag));
  return {keywords.at(flag), config_word(value)};
}

/// In the order in which they count: ssh takes the first value that it meets.
std::vector<SshOption> options_of(const Route& route) {
  std::vector<SshOption> options;
  for (size_t i = 0; i < route.options.size(); ++i) {
    const std::string& word = route.options[i];
    if (!word.starts_with('-')) {
      throw std::runtime_error(
          fmt::format("\"{}\" is no flag of ssh's; --ssh_flag is split at spaces", shorten(word)));
    }
    size_t at = 1;
    for (; at < word.size() && ssh_switches().contains(word[at]); ++at)
      options.push_back(ssh_switches().at(word[at]));
    if (at == word.size()) continue;
    const bool is_apart = at + 1 == word.size() && i + 1 < route.options.size();
    options.push_back(option_for(word[at], is_apart ? route.options[++i] : word.substr(at + 1)));
  }
  const size_t host_at = route.destination.rfind('@') + 1;
  if (host_at > 0) options.push_back({"User", config_word(route.destination.substr(0, host_at - 1))});
  options.push_back({"HostName", replace_all(route.destination.substr(host_at), "%", "%%")});
  return options;
}

std::string block_body(const Route& route, const Access& access) {
  const Strings repeatable =
      words("identityfile certificatefile localforward remoteforward dynamicforward sendenv");
  std::string body;
  Strings seen;
  for (auto [keyword, value] : options_of(route)) {
    const std::string key = lower_case(keyword);
    if (key.empty() || (std::ranges::count(seen, key) != 0 && std::ranges::count(repeatable, key) == 0))
      continue;
    if (contains(keyword + value, "\n") || key == "host" || key == "match")
      throw std::runtime_error(fmt::format("ssh's option {} cannot be written as a line", shorten(keyword)));
    // gcloud says "no" for a key that it has not seen, which would also let a changed one pass.
    if (access.managed && key == "stricthostkeychecking" && value == "no") value = "accept-new";
    seen.push_back(key);
    body += fmt::format("  {} {}\n", keyword, value);
  }
  // Or the agent's keys may use up sshd's tries before this one's turn.
  if (std::ranges::count(route.options, "-i") != 0 && std::ranges::count(seen, "identitiesonly") == 0)
    body += "  IdentitiesOnly yes\n";
  return body;
}

Command config_question(const Route& route, const Strings& more) {
  Strings argv = {"ssh", "-G"};
  append(argv, route.options);
  append(argv, more);
  append(argv, {"--", route.destination});
  return {argv};
}

}  // namespace

std::string ssh_config(const Pod& pod, const std::string& name) {
  Strings blocks;
  for (const Route& route : pod.routes) {
    const std::string host = fmt::format("{}-w{}", name, route.id.rank);
    if (!route.problem.empty()) {
      blocks.push_back(fmt::format("# {}: {}\n", host, join(words(route.problem), " ")));
      continue;
    }
    const auto is_certificate = [](const std::string& word) { return word.starts_with(kCertificateOption); };
    if (std::ranges::any_of(route.options, is_certificate)) {
      throw std::runtime_error(
          "OS Login wants a new certificate for each login here, which a config file cannot give; use "
          "tpu-config shell");
    }
    blocks.push_back(fmt::format("Host {}{}\n{}", route.id.rank == 0 ? name + " " : "", host,
                                 block_body(route, pod.access)));
  }
  return join(blocks, "\n");
}

Pod with_user_ssh_config(Loop& loop, Pod pod) {
  constexpr size_t kAtOnce = 16;
  const std::string system_file = is_present("/etc/ssh/ssh_config") ? "/etc/ssh/ssh_config" : "/dev/null";
  const Strings paths = words("identityfile certificatefile identityagent");
  std::vector<Command> questions;
  for (const Route& route : pod.routes) {
    questions.push_back(config_question(route, {}));
    questions.push_back(config_question(route, {"-F", system_file}));
  }
  const std::vector<Captured> answers = run_batch(loop, questions, kAtOnce);
  for (size_t i = 0; i < pod.routes.size(); ++i) {
    Route& route = pod.routes[i];
    const Captured& with_file = answers[2 * i];
    if (!route.problem.empty()) continue;
    if (with_file.status != 0)
      throw std::runtime_error("ssh refuses its settings: " + join(words(with_file.err), " "));
    const Strings without_file = words(answers[2 * i + 1].out, "\n");
    for (const std::string& line : words(with_file.out, "\n")) {
      const auto [key, value] = cut(line, ' ');
      // ssh prints the socket's name for the old host, with its tokens filled in.
      if (std::ranges::count(without_file, line) != 0 || key == "controlpath") continue;
      const bool is_path = std::ranges::count(paths, key) != 0;
      append(route.options, {"-o", key + " " + (is_path ? config_word(value) : value)});
    }
  }
  return pod;
}

}  // namespace tpu
