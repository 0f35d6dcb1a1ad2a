#pragma once

#include "base/duration.h"
#include "base/pod.h"

// How briefly a command that only looks may wait for a worker, and still be right to call it unreachable.
namespace tpu {

/// gcloud has just sent our key to the pod of this name. Other processes learn of it too.
void note_new_key(const std::string& name);

/// `wanted`, or more: the rest of the minute that a new key may take, or the time in which a proxy starts.
Duration short_connect_timeout(const Pod& pod, Duration wanted);

}  // namespace tpu
