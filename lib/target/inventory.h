#pragma once

#include "gcloud/argv.h"
#include "gcloud/client.h"
#include "gcloud/description.h"

// All that a project has, in every zone.
namespace tpu {

struct Holding {
  Resource kind;
  Description description;
  Strings runs;  ///< The names of those that this computer last knew to be going on there.
};

std::vector<Strings> inventory_commands(TpuAddress project);
/// Throws if either kind cannot be listed.
std::vector<Holding> take_inventory(Gcloud& gcloud, const TpuAddress& project);

}  // namespace tpu
