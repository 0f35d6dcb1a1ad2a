#pragma once

#include "report/summary.h"

// Where a worker's script failed, and what the user can do about it.
namespace tpu {

/// "setup.txt:4: pip install jax". The worker must have exited.
std::string place_of(const Result& result, const LastWords& last_words, const SummaryContext& context);

/// Empty if we have nothing to suggest.
std::string remedy_for(const Result& result, const LastWords& last_words, const SummaryContext& context);

}  // namespace tpu
