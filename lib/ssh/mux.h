#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/text.h"
#include "process/descriptor.h"

// The client's side of OpenSSH's control socket (PROTOCOL.mux, version 4). Speaking it saves an ssh
// process a worker, and unlike ssh it can never fall back to a connection of its own.
namespace tpu {

/// Whether a master holds this socket.
bool is_listening(const fs::path& socket);

/// Asks the master to run `command` with these as its stdin, stdout and stderr. Gives the control
/// connection, which the session lasts no longer than, or nothing if no master is there. Keep the
/// three open until the master has answered: macOS drops a descriptor in flight once its sender has closed
/// it. Of `variables`, as NAME=VALUE, it passes on those that its SendEnv names.
Descriptor request_session(const fs::path& socket, std::string_view command, const std::array<int, 3>& stdio,
                           const Strings& variables = {});

/// Blocks until the master has opened the session on `control`, and says whether it did.
bool await_session(int control);
/// Blocks until the session on `control` has ended. Nothing if its command gave no status.
std::optional<int> await_exit_status(int control);

/// Tells the master to exit. False if there was none.
bool end_master(const fs::path& socket);

/// Tells the master to take no more sessions, and to exit after its last.
void retire_master(const fs::path& socket);

/// A request that any master that is not frozen answers.
std::string alive_check();

enum class MuxReply { session_opened, refused, other };

/// Takes the first whole reply off the front of `received`.
std::optional<MuxReply> take_reply(std::string& received);

}  // namespace tpu
