#pragma once

#include <string>

#include "base/files.h"
#include "base/text.h"

namespace tpu {

/// 32 hex digits that tell one list of strings from another. They name things stored on workers,
/// so the function must never change.
std::string digest(const Strings& parts);
/// The same for a file's bytes. Throws BadInput if it cannot be read.
std::string digest_file(const fs::path& path);
/// Unguessable hex digits.
std::string random_hex(size_t digits);

}  // namespace tpu
