#pragma once

#include "compose/step.h"

namespace tpu {

/// The step's text, in which a pipeline through `tee` has the status of a command that failed in front of
/// the tee. Bash would give tee's, so that `python train.py | tee log` could not fail. `set -o pipefail` is
/// no remedy: it also fails `yes | head`. No line moves, and all other text stays as written.
std::string with_tee_checked(const Step& step);

}  // namespace tpu
