#pragma once

#include <string>

namespace tpu {

/// Why something did not work.
struct Trouble {
  enum class Kind {
    passing,      ///< Worth another try.
    refusal,      ///< Of our key, which may still be on its way to the worker.
    lasting,      ///< Trying again cannot help.
    stale_route,  ///< The address is from memory and may be a stranger's by now. Nothing was sent.
  };

  std::string cause;
  std::string remedy;
  Kind kind = Kind::passing;
};

}  // namespace tpu
