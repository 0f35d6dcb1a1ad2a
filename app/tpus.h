#pragma once

#include "context.h"

namespace tpu {

/// Adds a problem, and gives null, unless the pod is of a kind that `what` can make or delete.
Lifecycle* lifecycle_for(Context& context, std::string_view what);

/// For --debug. What is run only in some cases is a comment.
void print_creation(Context& context, const Lifecycle& cloud);
void print_deletion(Context& context, const Lifecycle& cloud);

}  // namespace tpu
