#include "pods/group/memory.h"

#include "pods/group/routes.h"
#include "pods/pod_memory.h"
#include "ssh/masters.h"

namespace tpu {
namespace {

std::string memory_key(const GroupAddress& group, bool is_slice) {
  return group_key(group) + (is_slice ? "" : "-elastic");
}

}  // namespace

std::optional<Pod> recall_group(const GroupAddress& group) {
  if (group.connection.persist == Duration::zero()) return std::nullopt;
  if (auto slice = recall_pod(memory_key(group, /*is_slice=*/true))) return slice;
  auto pod = recall_pod(memory_key(group, /*is_slice=*/false));
  return pod && std::ranges::any_of(pod->routes, Masters::is_warm) ? pod : std::nullopt;
}

void remember_group(const GroupAddress& group, const Pod& pod, bool is_slice) {
  if (group.connection.persist == Duration::zero()) return;
  forget_group(group);
  remember_pod(memory_key(group, is_slice), pod);
}

void forget_group(const GroupAddress& group) {
  for (const bool is_slice : {true, false}) forget_pod(memory_key(group, is_slice));
}

}  // namespace tpu
