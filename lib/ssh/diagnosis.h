#pragma once

#include "base/trouble.h"
#include "ssh/pod.h"

namespace tpu {

/// What ssh's messages say went wrong, and what the user can do about it.
Trouble diagnose(std::string_view messages, const Route& route, bool through_gcloud);

/// Whether the worker answered and turned our key down.
bool is_login_refusal(const Trouble& trouble);

}  // namespace tpu
