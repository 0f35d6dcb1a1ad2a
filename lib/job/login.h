#pragma once

#include "job/fleet.h"
#include "protocol/requests.h"

namespace tpu {

/// What a shell is to share with the job's steps.
struct LoginSpec {
  std::string workdir, venv;
  Variables environment;
};

struct Login {
  PodResult connected;
  std::string command;  ///< For ssh, if that went well. Any login shell can read it.
};

/// Connects to the one chosen worker. Throws BadInput if more are chosen.
Login prepare_login(Fleet& fleet, const LoginSpec& spec);

}  // namespace tpu
