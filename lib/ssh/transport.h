#pragma once

#include "base/pod.h"
#include "process/loop.h"
#include "run/transport.h"

namespace tpu {

/// The real Transport: sessions and rsync over OpenSSH's ControlMasters, which stay for `persist`.
/// `pod` must outlive it.
std::unique_ptr<Transport> ssh_transport(Loop& loop, const Pod& pod, Duration persist);

}  // namespace tpu
