#pragma once

#include "process/capture.h"

namespace tpu {

/// Runs the commands, `width` at a time, and gives their results in order. `watcher` sees each one's
/// output by its index. The result may be dropped from `done`.
[[nodiscard]] Loop::Pending start_batch(Loop& loop, std::vector<Command> commands, size_t width,
                                        std::function<void(std::vector<Captured>)> done,
                                        std::function<void(size_t, Channel, std::string_view)> watcher = {});

/// The same, and waits.
std::vector<Captured> run_batch(Loop& loop, std::vector<Command> commands, size_t width,
                                std::function<void(size_t, Channel, std::string_view)> watcher = {});

}  // namespace tpu
