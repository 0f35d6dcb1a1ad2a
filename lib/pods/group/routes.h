#pragma once

#include "gcloud/client.h"
#include "gcloud/group_argv.h"
#include "pods/group/state.h"

namespace tpu {

/// See login_key.
std::string group_key(const GroupAddress& group);

/// The way to each VM of a running group, in rank order. gcloud shows us the way to one, and the others'
/// follow from it unless each needs a key of its own. What the machines tell of themselves is added to
/// `view`.
Pod reach_group(Gcloud& gcloud, const GroupAddress& group, GroupView& view);

/// The route to `vm` that gcloud would give, since it gave `route` for `sample`.
Route route_like(Route route, const Vm& sample, const Vm& vm);

}  // namespace tpu
