#include "pods/selection.h"

#include <fmt/format.h>

#include "base/errors.h"
#include "base/ranges.h"
#include "config/values.h"

namespace tpu {
namespace {

/// Throws unless every index is below `count`.
void require_within(const Indexes& indexes, int count, std::string_view flag, std::string_view noun) {
  if (indexes.empty() || *indexes.rbegin() < count) return;
  throw BadInput(
      fmt::format("{}: there is no {} {}; the last is {}", flag, noun, *indexes.rbegin(), count - 1));
}

void check_slice_size(const TargetSpec& target, int size) {
  require_within(parse_ranges(target.worker), size, "--worker", "worker");
  if (!target.num_tpu_hosts && !is_known_type(target.tpu_type)) return;
  const int expected = target.num_tpu_hosts ? *target.num_tpu_hosts : workers_of_type(target.tpu_type);
  if (size == expected) return;
  throw BadInput(fmt::format("this pod has {}, but {} means {}; check the pod's name, or change that setting",
                             counted(static_cast<size_t>(size), "worker"),
                             target.num_tpu_hosts ? "num_tpu_hosts" : "tpu_type " + target.tpu_type,
                             expected));
}

}  // namespace

Workers choose_workers(const TargetSpec& target, const Pod& pod) {
  const Indexes slices = parse_ranges(target.node);
  const Indexes workers = parse_ranges(target.worker);
  require_within(slices, pod.routes.back().id.slice + 1, "--node", "node");
  Workers chosen;
  for (const Route& route : pod.routes) {
    if (!slices.empty() && !slices.contains(route.id.slice)) continue;
    const bool ends_slice = &route == &pod.routes.back() || (&route + 1)->id.slice != route.id.slice;
    if (ends_slice) check_slice_size(target, route.id.worker + 1);
    if (workers.empty() || workers.contains(route.id.worker)) chosen.push_back(route.id);
  }
  return chosen;
}

}  // namespace tpu
