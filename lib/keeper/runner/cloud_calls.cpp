#include "keeper/runner/cloud_calls.h"

namespace tpu {
namespace {

/// gcloud may be missing for a moment, as while it is upgraded.
template <typename Order>
event::Ordered ordered(const Order& order) {
  try {
    return {order()};
  } catch (const std::runtime_error& error) {
    return {Refusal{Refusal::Kind::passing, error.what()}};
  }
}

}  // namespace

event::Observed CloudCalls::observe() {
  unlock();
  lock_ = lock_pod(site_.loop, pod_, "cloud");
  event::Observed seen;
  try {
    seen.pod = site_.provider.lifecycle()->observe();
  } catch (const std::runtime_error& error) {
    seen.pod = {.phase = PodState::Phase::unknown, .text = error.what()};
  }
  seen.removed = pod_note(pod_, "removed");
  seen.neighbours = neighbours_of(pod_, folder_);
  return seen;
}

event::Ordered CloudCalls::create(const call::Create& order) {
  return ordered([&] { return site_.provider.lifecycle()->create(order.place, order.expiry); });
}

event::Ordered CloudCalls::remove(bool is_to_be_replaced) {
  site_.observer.on_waiting("deleting");
  write_pod_note(pod_, "removed");
  event::Ordered answer = ordered([&] { return site_.provider.lifecycle()->remove(); });
  if (!is_to_be_replaced && !answer.refusal) write_pod_note(pod_, "deleted");
  return answer;
}

}  // namespace tpu
