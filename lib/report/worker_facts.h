#pragma once

#include "base/text.h"
#include "protocol/result.h"

namespace tpu {

struct FactReport {
  std::string table;  ///< Like workers share a row; "*" marks a value that most workers do not have.
  std::vector<Trouble> problems;  ///< What would stop a job.
  std::vector<Trouble> notes;
};

/// Compares the answers of protocol/worker/facts.sh.
FactReport compare_workers(const std::vector<Result>& answers);

}  // namespace tpu
