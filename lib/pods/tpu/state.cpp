#include "pods/tpu/state.h"

#include <fmt/format.h>

#include "base/errors.h"
#include "gcloud/messages.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;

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

Description read_description(const Gcloud& gcloud, const Captured& answer, const std::string& name) {
  if (answer.status != 0 && classify_failure(answer.err) == GcloudFailure::not_found)
    return {Description::kNotFound};
  gcloud.relay(answer.err);
  if (answer.status != 0) throw_gcloud_failure(answer.err, name);
  return parse_description(answer.out, name);
}

std::string explain_end(const Description& description, const std::string& name) {
  if (description.missing()) return explain_failure(GcloudFailure::not_found, name);
  return fmt::format(
      "{} is {}; {}", name, description.state,
      description.is_dead() ? "tpu-config create replaces it" : "start it, or delete and create it");
}

std::string explain_delay(const Description& description, const std::string& name) {
  return fmt::format("{} is still {}; allow it more time with --wait", name, description.state);
}

/// Empty if the slice is still the one that we connected to.
std::string loss_of(const Slice& slice, const Description& description) {
  if (description.missing() || description.finished()) return explain_end(description, slice.name);
  if (slice.id.empty() || description.id == slice.id) return "";
  return slice.name + " was deleted and made again; it needs its setup again";
}

}  // namespace

std::vector<Description> describe(Gcloud& gcloud, const TpuAddress& tpu, Resource kind,
                                  const Strings& names) {
  std::vector<Description> descriptions;
  for (const Captured& answer : gcloud.run(describe_commands(tpu, kind, names), /*quiet=*/true)) {
    descriptions.push_back(read_description(gcloud, answer, names[descriptions.size()]));
  }
  return descriptions;
}

Description describe_target(Gcloud& gcloud, const TpuAddress& tpu) {
  return describe(gcloud, tpu, tpu.resource(), {tpu.name()}).front();
}

void require_ready(const Description& description, const std::string& name) {
  if (description.missing() || description.finished()) throw PodGone(explain_end(description, name));
  if (description.ready()) return;
  throw std::runtime_error(explain_delay(description, name));
}

Description wait_until_ready(Gcloud& gcloud, const TpuAddress& tpu, const std::function<void()>& locate,
                             const std::function<void(const std::string&)>& on_state) {
  const Time deadline = Clock::now() + tpu.target.wait;
  constexpr int kMostFailures = 3;   // A wait of hours should outlast a hiccup of the API.
  int failures = kMostFailures - 1;  // But a first call that fails is a mistake in the settings.
  for (Duration pause = 1s;; pause = std::min<Duration>(pause * 3 / 2, 15s)) {
    Description description{"UNKNOWN"};
    try {
      locate();
      description = describe_target(gcloud, tpu);
      failures = 0;
    } catch (const std::runtime_error&) {
      if (++failures >= kMostFailures) throw;
    }
    const auto left = std::chrono::duration_cast<Duration>(deadline - Clock::now());
    if (description.missing() && left <= Duration::zero()) {
      throw PodGone(fmt::format("{} was still not found after {}; check the name, --tpu_zone and --project",
                                tpu.name(), format_duration(tpu.target.wait)));
    }
    if (description.ready() || description.finished() || left <= Duration::zero()) {
      require_ready(description, tpu.name());
      return description;
    }
    on_state(description.state);
    gcloud.loop().sleep(std::min(pause, left));
  }
}

Strings internal_addresses(Gcloud& gcloud, const TpuAddress& tpu, const Pod& pod) {
  Strings peers;
  size_t slice = 0;
  for (const Description& description : describe(gcloud, tpu, Resource::tpu, names_of(pod.slices))) {
    const std::string& name = pod.slices[slice++].name;
    if (description.missing() || description.finished()) throw PodGone(explain_end(description, name));
    append(peers, description.addresses);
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
    Health health{.known = true};
    for (size_t i = 0; i < slices.size(); ++i) {
      try {
        const Description description = read_description(gcloud, answers[i], slices[i].name);
        const std::string loss = loss_of(slices[i], description);
        if (health.gone.empty() && !loss.empty()) health.advice = loss;
        health.has_died = health.has_died || description.is_dead();
        if (!loss.empty()) health.gone.insert(static_cast<int>(i));
        if (health.advice.empty() && !description.ready())
          health.advice = explain_delay(description, slices[i].name);
      } catch (const std::runtime_error&) {
        health.known = false;  // gcloud has said why.
      }
    }
    done(health);
  };
  return gcloud.start(describe_commands(tpu, Resource::tpu, names_of(slices)), /*quiet=*/true, judge);
}

}  // namespace tpu
