#pragma once

#include "base/errors.h"

namespace tpu {

struct Host {
  std::string user;
  std::string name;
  std::string port;
};

/// Reads the values of --hosts, which came from `origin`, and the files that they name.
std::vector<Host> read_hosts(const Strings& values, const std::string& origin, Problems& problems);

}  // namespace tpu
