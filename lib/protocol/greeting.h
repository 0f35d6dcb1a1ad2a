#pragma once

#include <optional>
#include <string>
#include <string_view>

// Every session starts the same way. The login shell, whichever it is, starts a bash that says hello
// and then reads a program from stdin, length first. So nothing of the user's is in an argv, a cut
// transfer runs nothing, and start-up files can neither eat the program nor pass for its output.
namespace tpu {

/// The remote command of every session.
extern const std::string_view kBootstrap;

/// Ends a `read` in a start-up file while we wait for the hello; the bootstrap skips it.
constexpr std::string_view kNudge = "\n";

/// Once a whole greeting is in `received`, its words, which tell one account on one boot of one machine from
/// any other.
std::optional<std::string> find_greeting(std::string_view received);

/// A bash program in the form that the bootstrap reads.
std::string with_length(std::string_view program);

}  // namespace tpu
