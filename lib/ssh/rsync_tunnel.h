#pragma once

#include "base/text.h"

// rsync's "remote shell" is this binary under another name. It opens a session as every other part
// does, so a chatty start-up file cannot corrupt rsync's stream and the login shell sees no path.
namespace tpu {

constexpr const char* kTunnelName = "rsync-tunnel";
constexpr const char* kTunnelSocket = "TPU_CONFIG_TUNNEL_SOCKET";
constexpr const char* kTunnelPath = "TPU_CONFIG_TUNNEL_PATH";

/// `arguments` are rsync's: a host, then the server's command. Gives the exit status.
int run_rsync_tunnel(Strings arguments);

}  // namespace tpu
