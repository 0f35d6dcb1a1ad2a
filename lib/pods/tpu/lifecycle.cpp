#include "pods/tpu/lifecycle.h"

#include <fmt/format.h>

#include "gcloud/creation.h"
#include "gcloud/messages.h"
#include "pods/pod_memory.h"
#include "pods/tpu/routes.h"

namespace tpu {
namespace {

using State = PodState::Phase;

bool is_one_of(const std::string& state, std::string_view states) {
  return std::ranges::count(words(states), state) != 0;
}

PodState unknown(std::string_view messages, const std::string& name) {
  const GcloudFailure failure = classify_failure(messages);
  return {.phase = State::unknown,
          .text = fmt::format("{}\n{}", error_words(messages), explain_failure(failure, name)),
          .is_final = failure != GcloudFailure::passing};
}

}  // namespace

State state_of(const Description& description, Resource kind) {
  const std::string& state = description.state;
  if (description.missing()) return State::absent;
  if (description.ready()) return State::ready;
  if (state == "DELETING") return State::leaving;
  if (kind == Resource::tpu) {
    if (description.is_dead()) return State::dead;
    return description.finished() ? State::stopped : State::coming;
  }
  if (is_one_of(state, "ACCEPTED WAITING_FOR_RESOURCES")) return State::queued;
  if (state == "SUSPENDED") return description.initiator == "SERVICE" ? State::dead : State::stopped;
  if (state != "FAILED") return State::coming;
  return description.has_expired || classify_failure(description.failure) == GcloudFailure::stockout
             ? State::expired
             : State::failed;
}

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
  // gcloud would make a v2-8.
  if (tpu_.target.tpu_type.empty())
    problems.add("", "creating a TPU needs its type; add --tpu_type, such as v6e-16");
  if (tpu_.target.tpu_type.starts_with("tpu"))
    problems.add("", tpu_.target.tpu_type + " is made only as Compute Engine VMs; use --instance_group NAME");
  if (spec_.slices.value_or(1) > 1 && tpu_.resource() == Resource::tpu)
    problems.add(
        "",
        "several slices are made as a queued resource; use --queued_resource NAME in place of --tpu_name");
}

PodState TpuLifecycle::read_sight(const Captured& answer, size_t place, Strings& nodes) const {
  const std::string name =
      tpu_.name() + (zones_.size() > 1 && !zones_[place].empty() ? " in " + zones_[place] : "");
  if (answer.status != 0 && classify_failure(answer.err) != GcloudFailure::not_found)
    return unknown(answer.err, name);
  Description found{Description::kNotFound};
  try {
    if (answer.status == 0) found = parse_description(answer.out, tpu_.name());
  } catch (const std::runtime_error& error) {
    return {State::unknown, error.what()};
  }
  nodes = found.nodes;
  PodState sight{state_of(found, tpu_.resource()),
                 found.missing() ? tpu_.name() + " was not found" : name + " is " + found.state, found.id,
                 place, found.is_ours};
  if (!found.failure.empty()) sight.text += ": " + found.failure;
  if (found.initiator == "USER") sight.text += ", as someone deleted its TPU";
  const std::string type = api_type(tpu_.target.tpu_type);
  if (found.is_spot && !asks_for_spot(spec_)) {
    sight.mismatch =
        "it was a spot TPU, and another kind costs far more; add --spot, or first run tpu-config delete";
  } else if (!found.type.empty() && found.type != type) {
    sight.mismatch = fmt::format("it was a {}, not a {}; correct --tpu_type, or first run tpu-config delete",
                                 found.type, type);
  }
  return sight;
}

/// A queued resource can say ACTIVE for minutes after its TPU has gone.
void TpuLifecycle::look_at_nodes(const Strings& nodes, PodState& sight) {
  std::vector<Command> commands;
  for (const std::string& node : nodes)
    commands.push_back(Gcloud::command(tpu_.describe_argv(Resource::tpu, node)));
  auto node = nodes.begin();
  for (const Captured& answer : gcloud_.run(commands, /*quiet=*/true)) {
    PodState seen{State::coming, *node + " was not found"};
    if (answer.status == 0) {
      const Description found = parse_description(answer.out, *node);
      seen = {state_of(found, Resource::tpu), *node + " is " + found.state};
      if (node == nodes.begin()) sight.id = found.id;
    } else if (classify_failure(answer.err) != GcloudFailure::not_found) {
      seen = unknown(answer.err, *node);
    }
    ++node;
    if (seen.phase <= sight.phase) continue;
    sight.phase = seen.phase;
    sight.text = seen.text;
    sight.is_final = seen.is_final;
  }
}

PodState TpuLifecycle::observe() {
  std::vector<Command> commands;
  for (size_t place = 0; place < zones_.size(); ++place)
    commands.push_back(Gcloud::command(look_command(place)));
  sights_.clear();
  std::vector<Strings> nodes(zones_.size());
  for (const Captured& answer : gcloud_.run(commands, /*quiet=*/true))
    sights_.push_back(read_sight(answer, sights_.size(), nodes[sights_.size()]));
  std::ranges::stable_sort(sights_, {}, &PodState::phase);
  PodState& sight = sights_.front();
  if (sight.phase == State::unknown) return sight;
  tpu_.target.tpu_zone = zones_[sight.place];
  if (sight.phase == State::ready && tpu_.resource() == Resource::queued_resource)
    look_at_nodes(nodes[sight.place], sight);
  if (sight.phase == State::ready) seen_ready_ = Clock::now();
  // Masters to a pod that has been replaced look alive for some seconds more.
  const auto known = recall_pod(pod_key(tpu_));
  if (known && sight.phase != State::unknown &&
      (sight.phase != State::ready || sight.id != known->slices.front().id))
    forget_pod(pod_key(tpu_));
  return sight;
}

std::optional<Refusal> TpuLifecycle::order(const Strings& argv) {
  const Captured answer = gcloud_.run({Gcloud::command(argv)}, /*quiet=*/true).front();
  if (answer.status == 0) return std::nullopt;
  const GcloudFailure failure = classify_failure(answer.err);
  const std::string text =
      fmt::format("{}\n{}", error_words(answer.err), explain_failure(failure, tpu_.name()));
  switch (failure) {
    case GcloudFailure::stockout:
      return Refusal{Refusal::Kind::stockout, text};
    case GcloudFailure::quota:
      return Refusal{Refusal::Kind::quota, text};
    case GcloudFailure::passing:
    case GcloudFailure::overtaken:
      return Refusal{Refusal::Kind::passing, text};
    case GcloudFailure::not_found:
      // To a delete that means done; to a create, a network or an image that is missing.
      if (std::ranges::count(argv, "delete") != 0) return std::nullopt;
      return Refusal{Refusal::Kind::fatal, error_words(answer.err)};
    default:
      return Refusal{Refusal::Kind::fatal, text};
  }
}

std::optional<Refusal> TpuLifecycle::create(size_t place, Duration expiry) {
  forget_pod(pod_key(in(place)));
  return order(create_command(place, expiry));
}

std::optional<Refusal> TpuLifecycle::remove() {
  for (const PodState& sight : sights_) {
    // In other zones, only what is dead: it holds quota.
    const bool is_remnant = sight.phase == State::dead || sight.phase == State::expired;
    if (sight.phase == State::absent || (&sight != &sights_.front() && !is_remnant)) continue;
    if (auto refusal = order(delete_argv(in(sight.place), sight.phase != State::queued))) return refusal;
    forget_pod(pod_key(in(sight.place)));
  }
  return std::nullopt;
}

}  // namespace tpu
