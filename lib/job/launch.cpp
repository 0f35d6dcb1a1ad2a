#include "job/launch.h"

#include <fmt/format.h>

#include "base/digest.h"
#include "job/runs.h"
#include "protocol/peer_ssh.h"

namespace tpu {
namespace {

std::string title_of(const Composition& composition) {
  if (composition.steps.empty()) return "(no steps)";
  const Step& last = composition.steps.back();
  return shorten(last.kind == Step::Kind::command ? join(words(last.text), " ") : last.label);
}

/// Gives the outcome if the launch must not go ahead.
std::optional<Outcome> clear_name(Fleet& fleet, const JobSpec& spec) {
  for (const RunRecord& run : list_runs(fleet).runs) {
    if (run.name != spec.name || !run.live()) continue;
    if (!spec.replace) {
      throw BadInput(fmt::format(
          "a run named {0} is live ({1}); use tpu-config attach {0}, tpu-config stop {0}, or add --replace",
          run.name, run.id));
    }
    if (Outcome stopped = stop_run(fleet, run, spec.grace); !stopped.pod.all_ok()) return stopped;
  }
  return std::nullopt;
}

/// On the whole pod, whichever workers run the steps.
PodResult connect_peers(Fleet& fleet) {
  PodResult introductions = fleet.carry_out([&] {
    return Work{fleet.everyone(), fleet.task(Task::Kind::errand, introduction_request(fleet.peers()))};
  });
  if (!introductions.all_ok()) return introductions;
  return fleet.collect(fleet.everyone(), trust_request(fleet.peers(), introductions.workers));
}

Work start_work(Fleet& fleet, const Plan& plan, const std::string& run) {
  const JobSpec& spec = plan.spec;
  Indexes ranks;
  for (const WorkerId& worker : fleet.chosen()) ranks.insert(worker.rank);
  Task task = fleet.task(Task::Kind::start, "");
  StartFields fields{.run = run,
                     .token = task.token,
                     .name = spec.name,
                     .script = plan.composition.text,
                     .title = title_of(plan.composition),
                     .ranks = format_ranges(ranks),
                     .pod_size = fleet.pod().routes.size(),
                     .environment = plan.environment,
                     .manifests = manifest_names(plan.uploads),
                     .detach = spec.detach,
                     .fail_fast = spec.fail_fast,
                     .sudo = spec.sudo,
                     .timeout = spec.timeout};
  if (plan.needs_peers) fields.environment["TPU_CONFIG_HOSTS"] = join(fleet.peers(), ",");
  if (spec.peer_ssh) fields.host_file = host_file(fleet.peers());
  if (spec.once) fields.once = digest_uploads(plan.uploads);
  task.request = start_request(fields);
  task.timeout = spec.timeout;
  task.grace = spec.grace;
  if (!plan.uploads.empty()) task.files = plan_uploads(plan.uploads, spec.upload_delete);
  return {fleet.chosen(), task, {spec.fail_fast, spec.parallel}, /*shown=*/true};
}

}  // namespace

std::variant<Outcome, RanWithoutUs> launch(Site& site, Plan plan) {
  list_uploads(site.loop, plan.uploads);
  // Hours may pass, and the folders change meanwhile.
  if (site.provider.await()) list_uploads(site.loop, plan.uploads);
  auto found = site.provider.find(plan.is_plain ? std::optional(plan.composition.text) : std::nullopt);
  if (const auto* ran = std::get_if<RanWithoutUs>(&found)) return *ran;
  Fleet fleet(site, std::get<Pod>(std::move(found)));
  return launch_on(fleet, plan);
}

Outcome launch_on(Fleet& fleet, const Plan& plan) {
  if (auto obstacle = plan.spec.name.empty() ? std::nullopt : clear_name(fleet, plan.spec)) return *obstacle;
  if (PodResult peers = plan.spec.peer_ssh ? connect_peers(fleet) : PodResult(); !peers.all_ok()) {
    fleet.site().observer.on_notice("--peer_ssh needs every worker of the pod, so no step was run");
    return fleet.judge(std::move(peers));
  }
  const std::string run = new_run_id();
  return fleet.judge(fleet.carry_out([&] { return start_work(fleet, plan, run); }), run);
}

}  // namespace tpu
