#pragma once

#include "job/inspect.h"

// What status and stacks print. Like workers share a row or a stack, and the odd ones come first.
namespace tpu {

/// Without escape sequences and other control characters, which would upset a terminal.
std::string printable(std::string_view line);

/// `width` bounds each line.
std::string format_status(const RunRecord& run, const std::vector<Vitals>& workers, size_t width);
std::string format_attempts(const std::vector<PastRun>& attempts);
std::string format_stacks(const RunStacks& found);

}  // namespace tpu
