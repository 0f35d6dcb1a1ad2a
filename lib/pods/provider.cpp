#include "pods/provider.h"

namespace tpu {

std::unique_ptr<Provider> make_provider(const ProviderInputs& inputs) {
  const TargetSpec& target = inputs.target;
  struct Kind {
    bool is_named;
    std::unique_ptr<Provider> (*make)(const ProviderInputs&);
  };
  for (const Kind& kind : {
           Kind{!target.hosts.empty(), make_hosts_provider},
           Kind{!target.instance_group.empty(), make_group_provider},
           Kind{!target.tpu_name.empty() || !target.queued_resource.empty(), make_tpu_provider},
       }) {
    if (kind.is_named) return kind.make(inputs);
  }
  return nullptr;
}

}  // namespace tpu
