#include "protocol/greeting.h"

#include <fmt/format.h>

#include "base/text.h"

namespace tpu {

// One quoted word with no quote, backslash, "!" or newline in it reads the same in bash, zsh and fish.
// This stays the argv of the run's supervisor, so empty quotes break up the words that people give to
// `pkill -f`. `read -N` counts characters unless the locale is C. When process 1 started tells
// containers apart. `set` undoes an exported SHELLOPTS.
const std::string_view kBootstrap =
    R"sh(exec bash --norc -c 'set +aeuxv; read -r b </proc/sys/ker""nel/ran""dom/boot_id; )sh"
    R"sh(read -ra i 2>/dev/null </proc/1/stat; h="$b $HOSTNAME $UID ${i[21]}"; )sh"
    R"sh(_r() { while read -r n && [ -z "$n" ]; do :; done; )sh"
    R"sh(LC_ALL=C read -r -N "$n" p 2>/dev/null && e""val "$p"; }; )sh"
    R"sh(p=$LC_EARLY_REQUEST; unset LC_EARLY_REQUEST; e""val "$p"; echo "::hi:: $h"; _r')sh";

std::optional<Greeting> find_greeting(std::string_view received) {
  constexpr std::string_view kHello = "::hi:: ";
  for (size_t at = 0; (at = received.find(kHello)) != std::string_view::npos;) {
    received.remove_prefix(at + kHello.size());
    if (!contains(received, "\n")) break;
    std::string boot = cut(received, '\n').first;
    // A start-up file that prints the remote command shows the variables' names here.
    if (contains(boot, "$")) continue;
    if (boot.starts_with('+')) return Greeting{boot.substr(1), Greeting::Answer::taken};
    if (boot.starts_with('!')) return Greeting{boot.substr(1), Greeting::Answer::declined};
    return Greeting{boot};
  }
  return std::nullopt;
}

std::string with_length(std::string_view program) {
  return fmt::format("{}\n{}", program.size(), program);
}

}  // namespace tpu
