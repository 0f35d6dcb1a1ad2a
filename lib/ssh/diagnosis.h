#pragma once

#include "base/pod.h"
#include "base/trouble.h"

namespace tpu {

/// Whether a jump host or ProxyCommand ended the try.
bool blames_proxy(std::string_view messages);

/// What ssh's messages say went wrong, and what the user can do about it.
Trouble diagnose(std::string_view messages, const Route& route, const Access& access);

}  // namespace tpu
