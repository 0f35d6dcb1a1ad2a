#pragma once

#include "transfer/transfer.h"

namespace tpu {

/// Copies `remote` from each worker into its own folder under `folder`. Where no such path exists, it is
/// a pattern. A worker that has nothing gets no transfer.
TransferPlan plan_fetch(const std::string& remote, const fs::path& folder);

}  // namespace tpu
