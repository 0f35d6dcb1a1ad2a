#pragma once

#include <functional>
#include <string>

#include "base/files.h"
#include "base/text.h"

namespace tpu {

/// 32 hex digits that tell one list of strings from another. They name things stored on workers,
/// so the function must never change.
std::string digest(const Strings& parts);
/// The same for a file's bytes; empty if it cannot be read. Calls `between_blocks` as it goes.
std::string digest_file(const fs::path& path, const std::function<void()>& between_blocks);
/// Unguessable hex digits.
std::string random_hex(size_t digits);

}  // namespace tpu
