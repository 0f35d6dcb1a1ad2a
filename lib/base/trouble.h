#pragma once

#include <string>

namespace tpu {

/// Why something did not work.
struct Trouble {
  std::string cause;
  std::string remedy;
  bool lasting = false;  ///< Trying again cannot help.
};

}  // namespace tpu
