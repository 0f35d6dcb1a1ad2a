#include "ssh/greeting.h"

#include <fmt/core.h>

#include "base/text.h"

namespace tpu {

// One quoted word with no quote, backslash, "!" or newline in it reads the same in bash, zsh and fish.
// `read -N` counts characters unless the locale is C.
const std::string_view kBootstrap =
    "exec bash --norc -c '"
    "read -r boot </proc/sys/kernel/random/boot_id; [ -d /var/tmp/tpu-config-$UID ]; "
    "echo \"worker-says-hello $? $boot $HOSTNAME\"; "
    "while read -r size && [ -z \"$size\" ]; do :; done; "
    "LC_ALL=C read -r -N \"$size\" program 2>/dev/null && eval \"$program\"'";

std::optional<Greeting> find_greeting(std::string_view received) {
  constexpr std::string_view kHello = "worker-says-hello ";
  for (size_t at = 0; (at = received.find(kHello)) != std::string_view::npos;) {
    received.remove_prefix(at + kHello.size());
    if (!contains(received, "\n")) break;
    const auto [status, boot] = cut(cut(received, '\n').first, ' ');
    // A start-up file that prints the remote command shows "$?" here.
    if (parse_number(status)) return Greeting{boot, status == "0"};
  }
  return std::nullopt;
}

std::string frame(std::string_view program) {
  return fmt::format("{}\n{}", program.size(), program);
}

}  // namespace tpu
