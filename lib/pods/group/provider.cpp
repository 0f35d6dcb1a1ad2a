#include <fmt/format.h>

#include "gcloud/messages.h"
#include "pods/group/lifecycle.h"
#include "pods/group/memory.h"
#include "pods/group/routes.h"
#include "pods/provider.h"
#include "pods/reconnection.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;

/// Throws PodGone, or std::runtime_error if the group may yet become ready or could not be seen.
void require_running(const PodState& sight) {
  using enum PodState::Phase;
  if (sight.phase == ready) return;
  if (sight.phase == unknown) throw std::runtime_error(sight.text);
  if (sight.is_dying) throw PodGone(sight.text + "; to go on when it is back, add --create");
  if (sight.phase == coming || sight.phase == queued)
    throw std::runtime_error(sight.text + "; allow it more time with --wait");
  if (sight.phase == dead) throw PodGone(sight.text + "; tpu-config create brings it back, with new disks");
  throw PodGone(sight.text + (sight.advice.empty() ? "" : "; " + sight.advice));
}

/// The VMs of a managed instance group, as a pod of one slice.
class GroupProvider : public Provider {
 public:
  explicit GroupProvider(const ProviderInputs& inputs)
      : narrator_(inputs.narrator),
        group_{inputs.target, inputs.connection},
        gcloud_(inputs.loop, inputs.narrator),
        lifecycle_(gcloud_, group_, inputs.create) {}

  std::string title() const override {
    return fmt::format("{} in {}{}", shorten(group_.target.instance_group), group_.place(),
                       group_.target.project.empty() ? "" : " of " + group_.target.project);
  }

  Strings connection_names() const override { return {group_.name()}; }

  std::vector<Strings> plain_commands(const std::string& script) const override {
    return {group_.members_argv(), group_.vms_argv(), group_.ssh_argv("EACH_VM", "ITS_ZONE", script)};
  }

  std::variant<Pod, RanWithoutUs> find(const std::optional<std::string>& /*plain_script*/) override {
    std::optional<Reconnection> reconnection;  // If it is only slow, it goes on beside gcloud.
    if (const auto known = recall_group(group_)) {
      if (reconnection.emplace(gcloud_.loop(), *known, group_.target, group_.connection).succeeds())
        return *known;
      forget();
    }
    narrator_.on_waiting("asking gcloud for the workers");
    if (!lifecycle_.has_just_seen_it()) require_running(glance_patiently());
    GroupView view = lifecycle_.view();
    Pod pod = reach_group(gcloud_, group_, view);
    // A group of one VM may be a TPU, and still grow.
    remember_group(group_, pod, view.is_slice() && view.vms.size() > 1);
    return pod;
  }

  void forget() override { forget_group(group_); }

  void find_peers(Pod& /*pod*/) override {}  // They come with the routes.

  bool await() override {
    const Duration limit = group_.target.wait;
    if (limit == Duration::zero()) return false;
    const Time began = Clock::now();
    std::string shown;
    for (Duration pause = 1s;; pause = std::min<Duration>(pause * 3 / 2, 15s)) {
      const PodState sight = lifecycle_.glance();
      const auto waited = std::chrono::duration_cast<Duration>(Clock::now() - began);
      const bool is_settled = sight.phase == PodState::Phase::ready || sight.phase == PodState::Phase::dead ||
                              sight.phase == PodState::Phase::stopped || (sight.is_final && shown.empty());
      if (is_settled || waited >= limit) {
        require_running(sight);
        if (!shown.empty()) narrator_.on_notice(sight.text);
        return true;
      }
      if (sight.text != shown) narrator_.on_notice("waiting: " + cut(sight.text, '\n').first);
      shown = sight.text;
      narrator_.on_waiting(fmt::format("waited {} of {}", format_elapsed(waited), format_duration(limit)));
      gcloud_.loop().sleep(std::min(pause, limit - waited));
    }
  }

  Loop::Pending check_health(const Pod& pod, const std::function<void(const Health&)>& done) override {
    const auto judge = [this, slice = pod.slices.front(), done](const std::vector<Captured>& answers) {
      done(read_health(answers.front(), slice));
    };
    return gcloud_.start({Gcloud::command(group_.members_argv())}, /*quiet=*/true, judge);
  }

  Lifecycle* lifecycle() override { return &lifecycle_; }

  std::vector<Check> checks() override {
    return {{"gcloud", [] { return require_gcloud().string(); }},
            {"project",
             [this] {
               return group_.target.project.empty() ? gcloud_.default_project() : group_.target.project;
             }},
            {"login and group", [this] {
               if (!await()) require_running(lifecycle_.glance());
               const GroupView& view = lifecycle_.view();
               return fmt::format("the login works, and {} is RUNNING, with {} of type {}", group_.name(),
                                  counted(view.vms.size(), "VM"), view.hardware.machine);
             }}};
  }

 private:
  PodState glance_patiently() {
    const Time deadline = Clock::now() + group_.connection.connect_timeout;
    for (Duration pause = 1s;; pause *= 2) {
      PodState sight = lifecycle_.glance();
      if (sight.phase != PodState::Phase::unknown || sight.is_final || Clock::now() + pause > deadline)
        return sight;
      narrator_.on_notice(cut(sight.text, '\n').first + "; asking gcloud again in " + format_duration(pause));
      gcloud_.loop().sleep(pause);
    }
  }

  /// A group that gcloud cannot list is not called gone.
  Health read_health(const Captured& answer, const Slice& slice) {
    try {
      if (answer.status == 0) return judge_health(parse_members(answer.out), slice);
      if (says_group_is_missing(answer.err, slice.name))
        return {.known = true, .gone = {0}, .advice = slice.name + " has been deleted"};
      narrator_.on_notice(error_words(answer.err));
    } catch (const std::runtime_error& error) {
      narrator_.on_notice(error.what());
    }
    return {};
  }

  Narrator& narrator_;
  const GroupAddress group_;
  Gcloud gcloud_;
  GroupLifecycle lifecycle_;
};

}  // namespace

std::unique_ptr<Provider> make_group_provider(const ProviderInputs& inputs) {
  return std::make_unique<GroupProvider>(inputs);
}

}  // namespace tpu
