#pragma once

#include <string>

#include "base/files.h"

namespace tpu {

/// The user's own 0700 folder for sockets and remembered routes. If it has gone, as at a logout, it is made
/// again, perhaps in another place.
fs::path runtime_folder();

/// Small files in it that only save time, so a disk that is full or read-only is no error.
std::string read_note(const std::string& name);
void keep_note(const std::string& name, std::string_view content);
void drop_note(const std::string& name);

/// What the names of all files for one TPU or host start with, whoever logs in and however.
std::string target_prefix(const std::string& target);

/// A folder in it for this process alone, made when it is needed and removed at exit.
fs::path scratch_folder();

/// Ends the masters and forgets the routes whose names start with `prefix`. Gives the number ended.
size_t close_connections(const std::string& prefix);

}  // namespace tpu
