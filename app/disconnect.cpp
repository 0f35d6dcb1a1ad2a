#include <set>

#include "exit_status.h"
#include "gcloud/argv.h"
#include "ssh/runtime_folder.h"
#include "target.h"
#include "verbs.h"

namespace tpu {

int disconnect(Context& context, Problems& problems) {
  const Settings& settings = context.settings;
  std::set<std::string> prefixes;
  if (!names_target(settings)) {
    prefixes.insert("");
  } else if (const auto hosts = check_target(settings, problems)) {
    for (const std::string& host : hosts->peers) prefixes.insert(target_prefix(host));
  } else {
    prefixes.insert(target_prefix(target_name(settings)));
  }
  problems.throw_if_any();
  if (settings.debug) {
    context.console.say("# would close the connections");
    return kSuccess;
  }
  size_t closed = 0;
  for (const std::string& prefix : prefixes) closed += close_connections(prefix);
  sweep_scratch_folders();
  context.console.say("closed " + counted(closed, "connection"));
  return kSuccess;
}

}  // namespace tpu
