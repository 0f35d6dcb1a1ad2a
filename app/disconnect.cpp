#include "exit_status.h"
#include "ssh/runtime_folder.h"
#include "verbs.h"

namespace tpu {

int disconnect_verb(Context& context, const DisconnectRequest& request) {
  const Provider* provider = context.provider();
  context.problems.throw_if_any();
  if (request.debug) {
    context.console.say("# would close the connections");
    return kSuccess;
  }
  size_t closed = provider == nullptr ? close_connections("") : 0;
  for (const std::string& name : provider == nullptr ? Strings() : provider->connection_names())
    closed += close_connections(target_prefix(name));
  context.console.say("closed " + counted(closed, "connection"));
  return kSuccess;
}

}  // namespace tpu
