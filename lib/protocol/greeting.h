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

/// sshd takes stdin only a round trip after it has started a command, but variables come with the command.
/// The bootstrap runs a program in this one first. Debian's and Ubuntu's sshd admit those that start so.
constexpr std::string_view kEarlyRequestVariable = "LC_EARLY_REQUEST";

/// Ends a `read` in a start-up file while we wait for the hello; the bootstrap skips it.
constexpr std::string_view kNudge = "\n";

struct Greeting {
  /// What became of a short request; see short_request.
  enum class Answer { none, taken, declined };
  std::string boot;  ///< Tells one account on one boot of one machine from any other.
  Answer answer = Answer::none;
};

/// Nothing until a whole one is in `received`.
std::optional<Greeting> find_greeting(std::string_view received);

/// A bash program in the form that the bootstrap reads.
std::string with_length(std::string_view program);

}  // namespace tpu
