#pragma once

#include <optional>

#include "base/text.h"

// The code by which workers pass an upload on; see worker/relay.sh.
namespace tpu {

/// Makes a hub of a worker that has the whole upload.
std::string serve_code();
/// From the hub's answer: the code that copies from it and surveys again. It holds a secret.
std::optional<std::string> pull_code(const std::string& answer);
/// The part of that code's output that tells what the worker lacked before it copied.
std::string findings_before_pull(const std::string& findings);
/// Why that code could not copy, if it could not.
std::optional<std::string> pull_failure(const std::string& findings);

}  // namespace tpu
