#include "pods/tpu/lifecycle.h"

#include "gcloud/creation.h"
#include "pods/failure.h"
#include "pods/pod_memory.h"
#include "pods/tpu/queries.h"
#include "pods/tpu/routes.h"

namespace tpu {

TpuLifecycle::TpuLifecycle(Gcloud& gcloud, TpuAddress& tpu, const CreateSpec& spec)
    : gcloud_(gcloud), tpu_(tpu), spec_(spec), zones_{tpu.target.tpu_zone} {
  for (const std::string& zone : tpu.target.fallback_zone) {
    if (std::ranges::count(zones_, zone) == 0) zones_.push_back(zone);
  }
}

TpuAddress TpuLifecycle::in(size_t place) const {
  TpuAddress address = tpu_;
  address.target.tpu_zone = zones_.at(place);
  return address;
}

Strings TpuLifecycle::look_command(size_t place) const {
  return in(place).describe_argv(tpu_.resource(), tpu_.name());
}

Strings TpuLifecycle::create_command(size_t place, Duration expiry) const {
  return create_argv(in(place), spec_, expiry);
}

Strings TpuLifecycle::remove_command(size_t place) const {
  return delete_argv(in(place), /*even_if_granted=*/true);
}

void TpuLifecycle::check_creatable(Problems& problems) const {
  check_creation(tpu_, spec_, problems);
}

Captured TpuLifecycle::ask(const Strings& argv) {
  return gcloud_.run({Gcloud::command(argv)}, /*quiet=*/true).front();
}

PodState TpuLifecycle::state_in(size_t place, const Captured& answer) {
  const std::string name =
      tpu_.name() + (zones_.size() > 1 && !zones_[place].empty() ? " in " + zones_[place] : "");
  auto [state, found] = read_answer(answer, tpu_.resource(), name, unix_now());
  state.place = place;
  state.mismatch = replacement_mismatch(found, tpu_.target, spec_);
  if (state.phase == PodState::Phase::failed &&
      classify_status(found.failure_code, found.failure) == GcloudFailure::forbidden_zone) {
    forbidden_.insert(place);
    if (forbidden_.size() < zones_.size()) state.phase = PodState::Phase::expired;  // Another zone may do.
  }
  if (state.phase != PodState::Phase::ready || tpu_.resource() == Resource::tpu) return state;
  return judge_by_nodes(state, states_of(describe(gcloud_, in(place), Resource::tpu, found.nodes)));
}

PodState TpuLifecycle::look() {
  std::vector<Command> commands;
  for (size_t place = 0; place < zones_.size(); ++place)
    commands.push_back(Gcloud::command(look_command(place)));
  std::vector<PodState> states;
  for (const Captured& answer : gcloud_.run(commands, /*quiet=*/true))
    states.push_back(state_in(states.size(), answer));
  states_ = std::move(states);
  return states_[foremost(states_)];
}

PodState TpuLifecycle::observe() {
  states_.clear();
  seen_ready_ = {};
  PodState state = catching_errors([this] { return look(); }, unknown_state);
  if (state.phase == PodState::Phase::unknown) return state;
  tpu_.target.tpu_zone = zones_[state.place];
  const bool is_ready = state.phase == PodState::Phase::ready;
  if (is_ready) seen_ready_ = Clock::now();
  // Masters to a pod that has been replaced look alive for some seconds more.
  const std::string key = pod_key(tpu_);
  if (const auto known = recall_pod(key); known && (!is_ready || state.id != known->slices.front().id))
    forget_pod(key);
  return state;
}

std::optional<Refusal> TpuLifecycle::create(size_t place, Duration expiry) {
  return catching_errors(
      [&]() -> std::optional<Refusal> {
        forget_pod(pod_key(in(place)));
        const Captured answer = ask(create_command(place, expiry));
        if (answer.status == 0) return std::nullopt;
        Refusal refusal = create_refusal(answer.err, tpu_.name());
        if (refusal.kind == Refusal::Kind::forbidden_zone) forbidden_.insert(place);
        return refusal;
      },
      refusal_for);
}

std::optional<Refusal> TpuLifecycle::remove_from(const PodState& state) {
  const TpuAddress tpu = in(state.place);
  const Captured answer = ask(delete_argv(tpu, /*even_if_granted=*/state.phase != PodState::Phase::queued));
  auto refusal = answer.status == 0 ? std::nullopt : delete_refusal(answer.err, tpu.name());
  if (!refusal) forget_pod(pod_key(tpu));
  return refusal;
}

std::optional<Refusal> TpuLifecycle::remove() {
  using enum PodState::Phase;
  const size_t chief = foremost(states_);
  if (states_.empty() || states_[chief].phase == unknown)
    return Refusal{Refusal::Kind::passing,
                   "the state of " + tpu_.name() + " is not known, so it is not deleted yet"};
  for (const PodState& state : states_) {
    // In other zones, only what is of no use and holds quota.
    const bool is_remnant =
        state.phase == dead || state.phase == expired || (state.phase == failed && state.is_ours);
    if (state.phase == absent || (state.place != chief && !is_remnant)) continue;
    if (auto refusal = catching_errors([&] { return remove_from(state); }, refusal_for)) return refusal;
  }
  return std::nullopt;
}

}  // namespace tpu
