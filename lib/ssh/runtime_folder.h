#pragma once

#include <string>

#include "base/files.h"

namespace tpu {

/// The user's own 0700 folder for sockets and remembered routes.
const fs::path& runtime_folder();

/// What the names of all files for one TPU or host start with, whoever logs in and however.
std::string target_prefix(const std::string& target);

/// A folder in it for this process alone, made on first use and removed at exit.
const fs::path& scratch_folder();

/// Removes those of clients that were killed.
void sweep_scratch_folders();

/// Ends the masters and forgets the routes whose names start with `prefix`. Gives the number ended.
size_t close_connections(const std::string& prefix);

}  // namespace tpu
