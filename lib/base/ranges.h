#pragma once

#include <set>
#include <string>
#include <string_view>

namespace tpu {

using Indexes = std::set<int>;

constexpr int kMostWorkers = 16384;

/// Reads "3" or "0,2-5"; "all" gives the empty set. Throws BadInput.
Indexes parse_ranges(std::string_view text);
/// "0,2-5". It never writes "1-1", which gcloud refuses.
std::string format_ranges(const Indexes& indexes);

}  // namespace tpu
