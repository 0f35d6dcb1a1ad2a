#pragma once

#include "gcloud/argv.h"
#include "gcloud/client.h"
#include "gcloud/description.h"

// All that a project has, in every zone.
namespace tpu {

struct Holding {
  Resource kind;
  Description description;  ///< The zone of a regional instance group is its region.
  Strings runs;             ///< The names of those that this computer last knew to be going on there.
};

std::vector<Strings> inventory_commands(const TpuAddress& project);
/// Throws if a kind cannot be listed, unless the project or the account has no use of that kind.
std::vector<Holding> take_inventory(Gcloud& gcloud, const TpuAddress& project);

}  // namespace tpu
