#pragma once

#include "job/logs.h"
#include "protocol/inspection.h"

namespace tpu {

struct RunStatus {
  std::vector<Vitals> workers;
  Outcome outcome;  ///< Of asking them.
};

RunStatus read_status(Site& site, Sighting& sighting);

struct RunStacks {
  std::vector<std::pair<WorkerId, Stack>> stacks;
  Workers without_python;
  Outcome outcome;
};

/// Throws BadInput if the run is not live.
RunStacks read_stacks(Fleet& fleet, const std::string& wanted);

}  // namespace tpu
