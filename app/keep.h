#pragma once

#include "config/requests.h"
#include "context.h"
#include "keeper/store/storing.h"
#include "sweep/schedule.h"

namespace tpu {

/// What `keep FOLDER` is to take up.
struct Keeping {
  fs::path folder;
  /// Gives the values of the variables, from stdin or from the file on a keeper's machine. Call it at most
  /// once.
  std::function<Variables()> values;
  /// The folder has just come from a launch on another computer. It is to be stored as that launch would have
  /// stored it here: as new, as the same as one that is here, or not at all. It is removed afterwards.
  bool is_sent = false;
  Duration detach_after{};
  /// To be told the lasting folder once its lock is held. After a crash or a reboot, that one is kept.
  std::function<void(const fs::path&)> on_held = [](const fs::path& /*folder*/) {};
};

/// Gives the context the job's pod, and enters the launch's working folder, or `folder` if that is gone.
void stand_in_for_launch(Context& context, const Job& job, const fs::path& folder);

/// Resolves a job, or with `order` a sweep, stores it and keeps it to its very end, and gives the exit
/// status.
int keep(Context& context, const RunRequest& request, Plan steps, std::optional<Plan> setup,
         std::optional<SweepOrder> order);

/// Keeps a stored job or sweep to its very end, and gives the exit status.
int keep_folder(Context& context, const KeepRequest& request, const Keeping& keeping);

}  // namespace tpu
