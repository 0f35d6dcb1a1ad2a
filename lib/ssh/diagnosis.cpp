#include "ssh/diagnosis.h"

#include <fmt/format.h>

#include "base/shell.h"
#include "gcloud/messages.h"

namespace tpu {
namespace {

using enum Trouble::Kind;

/// Without what -v adds.
Strings lines_of(std::string_view messages) {
  Strings lines = words(messages, "\r\n");
  std::erase_if(lines, [](const std::string& line) {
    return line.starts_with("debug") || line.starts_with("Warning: Permanently added") ||
           line.starts_with("OpenSSH_") || line.starts_with("Authenticated to");
  });
  return lines;
}

/// The first line that has one of the phrases; empty if none has.
std::string line_with(const Strings& lines, std::initializer_list<std::string_view> phrases) {
  for (const std::string& line : lines) {
    if (std::ranges::any_of(phrases, [&](std::string_view phrase) { return contains(line, phrase); }))
      return std::string(clip(line, 300));
  }
  return "";
}

/// What the server last had to say, such as PAM's reason or a disconnect's, as an ending for our own words.
/// It has no address, so that workers with the same trouble are reported together.
std::string server_words(const Strings& lines) {
  for (size_t i = lines.size(); i-- > 0;) {
    std::string line = lines[i];
    const bool is_routine =
        !line_with({line}, {"Permission denied (", "Connection closed", "Connection reset",
                            "Disconnected from", "kex_exchange_identification"})
             .empty();
    if (is_routine || trim(line).empty()) continue;
    if (line.starts_with("Received disconnect from") && contains(line, ": "))
      line.erase(0, line.find(": ") + 2);
    return ": " + std::string(clip(trim(line), 300));
  }
  return "";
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

Trouble diagnose_refusal(const Strings& lines, const Access& access) {
  if (const std::string line = line_with(lines, {"are too open"}); !line.empty()) {
    const Strings parts = split(line, '\'');
    return {"ssh ignores the key: " + line, "run: chmod 600 " + quote(parts.size() > 2 ? parts[1] : "KEY"),
            lasting};
  }
  if (const std::string line = line_with(lines, {"Load key "}); !line.empty())
    return {"ssh cannot use the key: " + line, "give another with --ssh_key_file", lasting};
  if (!line_with(lines, {"Permission denied (keyboard-interactive)"}).empty()) {
    return {"it asks for a second step (keyboard-interactive), which cannot be answered here",
            "use an account without 2-step verification, such as a service account", lasting};
  }
  const std::string denial = line_with(lines, {"Permission denied ("});
  const std::string methods =
      denial.empty()
          ? ""
          : " (" + cut(cut(denial.substr(denial.find("Permission denied (")), '(').second, ')').first + ")";
  return {"the login was refused" + methods + server_words(lines), access.if_refused, refusal};
}

/// A jump host's or a ProxyCommand's own words, which no guess of ours may replace.
Trouble diagnose_proxy(Strings lines) {
  if (const std::string line = line_with(lines, {"[4033:"}); !line.empty())
    return {"IAP refused the tunnel: " + line, "ask for the role roles/iap.tunnelResourceAccessor", lasting};
  if (const std::string line = line_with(lines, {"[4003:"}); !line.empty())
    return {"IAP could not reach it: " + line,
            "if it is up, let its firewall admit 35.235.240.0/20 to port 22"};
  std::erase_if(lines, [](const std::string& line) {
    return line.starts_with("kex_exchange_identification") || line.starts_with("Connection closed by") ||
           line.starts_with("stdio forwarding failed");
  });
  if (lines.empty()) return {"its proxy closed the connection, and did not say why"};
  // gcloud's error is followed by lines of advice.
  if (const std::string all = join(lines, "\n");
      contains(all, "ERROR: (gcloud") || contains(all, "ERROR: gcloud"))
    return {"its proxy failed: " + error_words(all), "", is_final(classify_failure(all)) ? lasting : passing};
  const bool is_hopeless = !line_with(lines, {"not found", "Host key verification failed"}).empty();
  return {"its proxy failed: " + std::string(clip(lines.back(), 300)), "", is_hopeless ? lasting : passing};
}

}  // namespace

bool blames_proxy(std::string_view messages) {
  // Where a command stands between, ssh knows no address.
  return contains(messages, "UNKNOWN port 65535") ||
         contains(messages, "banner exchange: Connection to UNKNOWN");
}

Trouble diagnose(std::string_view messages, const Route& route, const Access& access) {
  const Strings lines = lines_of(messages);
  const auto mentions = [&](std::initializer_list<std::string_view> phrases) {
    return !line_with(lines, phrases).empty();
  };
  if (blames_proxy(messages)) return diagnose_proxy(lines);
  if (mentions({"REMOTE HOST IDENTIFICATION HAS CHANGED", "has changed and you have requested strict"})) {
    return {"its host key has changed",
            "if you know that the machine was replaced, run: " + forget_key_command(route), lasting};
  }
  if (mentions({"Host key verification failed"})) {
    return {"its host key is not known",
            "check it by logging in once with ssh, or add: --ssh_flag '-o StrictHostKeyChecking=accept-new'",
            lasting};
  }
  if (mentions({"Bad configuration option", "bad configuration options", "command-line line 0", "usage: ssh",
                "Can't open user config file", "Bad owner or permissions", "Unable to negotiate"})) {
    return {lines.front(), "correct --ssh_flag or your ssh config", lasting};
  }
  if (mentions({"Permission denied (", "Too many authentication failures"}))
    return diagnose_refusal(lines, access);
  if (mentions({"Name or service not known", "nodename nor servname"}))
    return {lines.back(), "check the name", lasting};
  for (const std::string_view cause :
       {"Connection refused", "No route to host", "Network is unreachable", "timed out"}) {
    // Without the address, workers with the same trouble are reported together.
    if (mentions({cause}))
      return {cause == "timed out" ? "Connection timed out" : std::string(cause), access.if_unreachable};
  }
  if (mentions({"Connection closed", "Connection reset"}))
    return {"it closed the connection" + server_words(lines)};
  return {lines.empty() ? "ssh ended without a word" : lines.back()};
}

}  // namespace tpu
