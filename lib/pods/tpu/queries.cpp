#include "pods/tpu/queries.h"

#include <fmt/format.h>

namespace tpu {
namespace {

Strings names_of(const std::vector<Slice>& slices) {
  Strings names;
  for (const Slice& slice : slices) names.push_back(slice.name);
  return names;
}

std::vector<Command> describe_commands(const TpuAddress& tpu, Resource kind, const Strings& names) {
  std::vector<Command> commands;
  for (const std::string& name : names) commands.push_back(Gcloud::command(tpu.describe_argv(kind, name)));
  return commands;
}

std::vector<Reading> read_answers(const std::vector<Captured>& answers, Resource kind, const Strings& names) {
  std::vector<Reading> readings;
  readings.reserve(answers.size());
  for (size_t i = 0; i < answers.size(); ++i)
    readings.push_back(read_answer(answers[i], kind, names[i], unix_now()));
  return readings;
}

}  // namespace

std::vector<Reading> describe(Gcloud& gcloud, const TpuAddress& tpu, Resource kind, const Strings& names) {
  if (names.empty()) return {};
  return read_answers(gcloud.run(describe_commands(tpu, kind, names), /*quiet=*/true), kind, names);
}

std::vector<PodState> states_of(const std::vector<Reading>& readings) {
  std::vector<PodState> states;
  states.reserve(readings.size());
  for (const Reading& reading : readings) states.push_back(reading.state);
  return states;
}

Strings internal_addresses(Gcloud& gcloud, const TpuAddress& tpu, const Pod& pod) {
  Strings peers;
  for (const Reading& node : describe(gcloud, tpu, Resource::tpu, names_of(pod.slices))) {
    if (node.state.phase != PodState::Phase::coming) require_ready(node.state);
    append(peers, node.description.addresses);
  }
  if (peers.size() != pod.routes.size()) {
    throw std::runtime_error(
        fmt::format("gcloud describes {} where {} were connected; run tpu-config disconnect",
                    counted(peers.size(), "worker"), pod.routes.size()));
  }
  return peers;
}

Loop::Pending ask_health(Gcloud& gcloud, const TpuAddress& tpu, const std::vector<Slice>& slices,
                         const std::function<void(const Health&)>& done) {
  const auto judge = [&gcloud, slices, done](const std::vector<Captured>& answers) {
    const std::vector<PodState> nodes = states_of(read_answers(answers, Resource::tpu, names_of(slices)));
    const auto unseen = std::ranges::find(nodes, PodState::Phase::unknown, &PodState::phase);
    for (const std::string& line : unseen == nodes.end() ? Strings() : words(unseen->text, "\n"))
      gcloud.narrator().on_notice(line);
    done(health_of(slices, nodes));
  };
  return gcloud.start(describe_commands(tpu, Resource::tpu, names_of(slices)), /*quiet=*/true, judge);
}

}  // namespace tpu
