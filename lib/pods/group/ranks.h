#pragma once

#include "gcloud/group_description.h"

// A group's VMs have random names, while libtpu and JAX go by the worker numbers in their metadata.
namespace tpu {

/// None for a VM that is no TPU, or a whole TPU by itself.
std::optional<std::uint64_t> worker_number(const Metadata& metadata);

/// Whether it says anything of its place in a TPU.
bool tells_of_tpu(const Metadata& metadata);

/// The indexes of `vms` in the order of their worker numbers; nothing if none has one. Throws
/// std::runtime_error unless the numbers are exactly 0 to N-1.
std::optional<std::vector<size_t>> order_by_number(const std::vector<Vm>& vms, const std::string& group);

/// Reads what print_identity printed.
Metadata parse_identity(std::string_view answer);

}  // namespace tpu
