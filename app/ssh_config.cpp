#include "pods/ssh_config.h"

#include "exit_status.h"
#include "verbs.h"

namespace tpu {

int ssh_config_verb(Context& context, const SshConfigRequest& request) {
  if (!context.begin("ssh-config")) return kSuccess;
  Provider& provider = context.site().provider;
  provider
      .forget();  // People ask after a preemption, when the addresses that we remember are the wrong ones.
  const Pod pod = std::get<Pod>(provider.find(std::nullopt));
  const std::string name = request.hosts.empty() ? provider.connection_names().front() : "pod";
  context.console.write(kOut, ssh_config(with_user_ssh_config(context.loop, pod), name));
  const auto lacking =
      std::ranges::find_if(pod.routes, [](const Route& route) { return !route.problem.empty(); });
  if (lacking == pod.routes.end()) return kSuccess;
  context.complain("some workers have no block: " + lacking->problem, kNotReached);
  return kNotReached;
}

}  // namespace tpu
