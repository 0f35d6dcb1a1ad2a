#pragma once

#include "base/text.h"

namespace tpu {

/// What uses one worker, besides the user's own live runs. Processes read "python3 (pid 412)".
/// Where sudo needs a password, another user's hold on the chips cannot be seen.
struct Occupants {
  Strings chip_holders;      ///< Of any user, and of the job itself too.
  Strings other_users_runs;  ///< "alice (RUN)", or only "alice" if the id cannot be read.
  int shells = 0;            ///< `tpu-config shell`, and ssh logins with a terminal.
  Strings leftovers;         ///< What the job's finished runs left running, but for the chip holders.
};

/// The errand whose answer parse_occupants reads. A `notice` is written to the terminal of each shell.
std::string occupants_request(const std::string& job_id, const std::string& notice);
Occupants parse_occupants(std::string_view answer);

}  // namespace tpu
