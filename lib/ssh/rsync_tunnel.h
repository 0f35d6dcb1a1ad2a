#pragma once

#include "transfer/rsync.h"

// rsync's "remote shell" is this binary under another name. It opens a session as every other part
// does, so a chatty start-up file cannot corrupt rsync's stream and the login shell sees no path.
namespace tpu {

constexpr const char* kTunnelName = "rsync-tunnel";

/// Leads rsync over the master at `socket` to `path` on its worker.
RemoteShell tunnel_to(const fs::path& socket, const std::string& path);

/// `arguments` are rsync's: a host, then the server's command. Gives the exit status.
int run_rsync_tunnel(Strings arguments);

}  // namespace tpu
