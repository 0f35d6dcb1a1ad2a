#pragma once

#include "base/trouble.h"
#include "ssh/pod.h"

namespace tpu {

/// What ssh's messages say went wrong, and what the user can do about it.
Trouble diagnose(std::string_view messages, const Route& route, bool through_gcloud);

/// Whether the worker answered and turned our key down.
bool is_login_refusal(const Trouble& trouble);

/// The key that would be used but has a passphrase and is not in the agent, if no other key could
/// serve. Asks ssh, ssh-keygen and ssh-add, and blocks for those few milliseconds.
std::optional<std::string> find_locked_key(const Route& route);

}  // namespace tpu
