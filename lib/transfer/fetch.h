#pragma once

#include "transfer/transfer.h"

namespace tpu {

/// Copies `remote` from each worker into its own folder under `folder`.
TransferPlan plan_fetch(const std::string& remote, const fs::path& folder);

}  // namespace tpu
