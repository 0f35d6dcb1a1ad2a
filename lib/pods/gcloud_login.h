#pragma once

#include "base/backoff.h"
#include "base/pod.h"
#include "config/specs.h"
#include "gcloud/client.h"
#include "process/descriptor.h"

// What the pods whose logins gcloud arranges have in common.
namespace tpu {

/// A gcloud command whose ssh only records its arguments, in the folder that kRouteFolder names.
Command with_recording_ssh(const Strings& argv);

/// Says why, if `cause` is given, and sleeps. False, at once, if the pause would end after the deadline.
bool pause_to_ask_again(Gcloud& gcloud, Backoff& pauses, Time deadline, const std::string& cause);

/// Two gclouds that both find no key would both make one. The lock is held only if there is none.
Descriptor await_right_to_make_key(Loop& loop, const ConnectionSpec& connection);

/// A name for everything that picks the pod or the login, starting with the prefix of `name`. A project or
/// zone that is named and one that is gcloud's default give the same key.
std::string login_key(const std::string& name, const TargetSpec& target, const ConnectionSpec& connection);

/// For Route::socket, in the pod that has this key.
std::string socket_stem(const Route& route, const std::string& key);

Access gcloud_access(const ConnectionSpec& connection);

}  // namespace tpu
