#include "ssh/diagnosis.h"

#include <fmt/format.h>

#include "base/shell.h"

namespace tpu {
namespace {

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](std::string_view phrase) { return contains(text, phrase); });
}

std::string last_message(std::string_view messages) {
  Strings lines = words(messages, "\r\n");
  std::erase_if(lines, [](const std::string& line) {
    return line.starts_with("debug") || line.starts_with("Warning: Permanently added");
  });
  return lines.empty() ? "ssh ended without a word" : lines.back();
}

std::string forget_key_command(const Route& route) {
  std::string name = route.destination.substr(route.destination.rfind('@') + 1);
  std::string file;
  for (const std::string& option : route.options) {
    const auto [key, value] = cut(option, '=');
    if (key == "HostKeyAlias") name = value;
    if (key == "UserKnownHostsFile") file = " -f " + quote(value);
  }
  if (route.options.size() > 1 && route.options[0] == "-p")
    name = fmt::format("[{}]:{}", name, route.options[1]);
  return fmt::format("ssh-keygen{} -R {}", file, quote(name));
}

}  // namespace

Trouble diagnose(std::string_view messages, const Route& route, const Access& access) {
  if (mentions(messages,
               {"REMOTE HOST IDENTIFICATION HAS CHANGED", "has changed and you have requested strict"})) {
    return {"its host key has changed",
            "if you know that the machine was replaced, run: " + forget_key_command(route),
            Trouble::Kind::lasting};
  }
  if (mentions(messages, {"Host key verification failed"})) {
    return {"its host key is not known",
            "check it by logging in once with ssh, or add: --ssh_flag '-o StrictHostKeyChecking=accept-new'",
            Trouble::Kind::lasting};
  }
  if (mentions(messages, {"Bad configuration option", "bad configuration options", "command-line line 0",
                          "usage: ssh", "Can't open user config file"})) {
    return {words(messages, "\r\n").front(), "correct --ssh_flag or your ssh config", Trouble::Kind::lasting};
  }
  if (mentions(messages, {"Permission denied (", "Too many authentication failures"})) {
    return {"the login was refused", access.if_refused, Trouble::Kind::refusal};
  }
  for (const std::string_view cause :
       {"Connection refused", "No route to host", "Network is unreachable", "timed out"}) {
    if (!contains(messages, cause)) continue;
    // Without the address, workers with the same trouble are reported together.
    return {cause == "timed out" ? "Connection timed out" : std::string(cause), access.if_unreachable};
  }
  if (mentions(messages, {"Connection closed", "Connection reset"})) return {"it closed the connection"};
  return {last_message(messages)};
}

}  // namespace tpu
