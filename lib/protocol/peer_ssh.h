#pragma once

#include "base/text.h"
#include "protocol/result.h"

// --peer_ssh is two errands on the whole pod: each worker introduces itself, then trusts the others.
namespace tpu {

std::string introduction_request(const Strings& peers);

/// `introductions` are the first errand's answers, in rank order like `peers`.
std::string trust_request(const Strings& peers, const std::vector<Result>& introductions);

/// Where the host file is, relative to a worker's home.
std::string host_file(const Strings& peers);

}  // namespace tpu
