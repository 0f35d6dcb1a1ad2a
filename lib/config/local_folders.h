#pragma once

#include "base/errors.h"
#include "config/settings.h"

// The folders on this computer that --fetch and --log_dir write to. What is wrong with them must show before
// a TPU is paid for, not after the job.
namespace tpu {

/// Adds a problem for each that cannot be made or written, and for two --fetch values that would write one
/// file.
void check_local_folders(const Settings& settings, Problems& problems);

/// Makes them and writes to them, since only trying is proof. Throws BadInput. `log_dir` may be empty.
void make_local_folders(const KeepSpec& spec, const std::string& log_dir);

}  // namespace tpu
