#include <fmt/format.h>

#include "exit_status.h"
#include "fleet.h"
#include "gcloud/argv.h"
#include "gcloud/hand_over.h"
#include "job.h"
#include "recorded.h"
#include "report/json_events.h"
#include "run/peer_ssh.h"
#include "target.h"
#include "verbs.h"

namespace tpu {
namespace {

int succeed(Context& context) {
  context.flush();
  const int failure = context.writer.failure();
  if (failure == 0 || failure == EPIPE)
    context.console.say(context.console.paint(kErr, Colour::green, "Successfully setup pod."));
  return kSuccess;
}

int leave_to_gcloud(Context& context, const Job& job) {
  const Command command = Gcloud::command(gcloud_run_argv(context.settings, job.composition.text));
  context.flush();
  const int status = run_in_foreground(context.loop, command);
  return status == 0 ? succeed(context) : status;
}

std::string title_of(const Composition& composition) {
  if (composition.steps.empty()) return "(no steps)";
  const Step& last = composition.steps.back();
  return shorten(last.kind == Step::Kind::command ? join(words(last.text), " ") : last.label);
}

/// Gives the exit status if the launch must not go ahead.
std::optional<int> clear_name(Context& context, Fleet& fleet) {
  const Settings& settings = context.settings;
  for (const RunRecord& run : Recorded(context, fleet).runs) {
    if (run.name != settings.name || !run.live()) continue;
    if (!settings.replace) {
      throw BadInput(fmt::format(
          "a run named {0} is live ({1}); use tpu-config attach {0}, tpu-config stop {0}, or add --replace",
          run.name, run.id));
    }
    if (const int status = stop_run(context, fleet, run); status != kSuccess) return status;
  }
  return std::nullopt;
}

/// On the whole pod, whichever workers run the steps. Gives the exit status if it failed.
std::optional<int> connect_peers(Context& context, Fleet& fleet) {
  Routes all;
  for (const Route& route : fleet.pod().routes) all.push_back(&route);
  PodResult result = fleet.ask(all, errand_task(context.settings, introduction_program(fleet.peers())));
  if (result.all_ok())
    result = fleet.ask(all, errand_task(context.settings, trust_program(fleet.peers(), result.workers)));
  if (result.all_ok()) return std::nullopt;
  context.console.say("--peer_ssh needs every worker of the pod, so no step was run");
  return fleet.conclude(result);
}

Launch describe_launch(const Job& job, const Settings& settings, Fleet& fleet) {
  Indexes ranks;
  for (const Route* route : fleet.chosen()) ranks.insert(route->id.rank);
  Launch launch{.run = new_run_id(),
                .script = job.composition.text,
                .title = title_of(job.composition),
                .ranks = format_ranges(ranks),
                .pod_size = fleet.pod().routes.size(),
                .environment = job.environment};
  if (job.needs_peers) launch.environment["TPU_CONFIG_HOSTS"] = join(fleet.peers(), ",");
  if (settings.peer_ssh) launch.host_file = host_file(fleet.peers());
  if (settings.once) launch.uploads_digest = digest_uploads(job.uploads);
  return launch;
}

void tell_of_detached(Context& context, const PodResult& result, const std::string& run) {
  const Settings& settings = context.settings;
  const auto count = static_cast<size_t>(std::ranges::count(result.workers, true, &Result::detached));
  if (count == 0 && !result.all_ok()) return;
  context.console.write(kOut, settings.output == "json" ? detached_event(run) : run + "\n");
  if (count == 0) return;  // --once skipped them all, as the remarks will say.
  const std::string& handle = settings.name.empty() ? run : settings.name;
  context.console.say(
      fmt::format("started on {}; follow it with: tpu-config attach {}", counted(count, "worker"), handle));
  if (settings.fail_fast) {
    context.console.say(
        "--fail_fast gated only the start; tpu-config attach --fail_fast stops all when one fails");
  }
}

int launch_job(Context& context, const Job& job, Fleet& fleet) {
  const Settings& settings = context.settings;
  const Launch launch = describe_launch(job, settings, fleet);
  if (const auto status = settings.name.empty() ? std::nullopt : clear_name(context, fleet)) return *status;
  if (const auto status = settings.peer_ssh ? connect_peers(context, fleet) : std::nullopt) return *status;

  Task task = start_task(settings, launch);
  if (!job.uploads.empty()) add_uploads(job.uploads, settings.upload_delete, task);
  const PodResult result = fleet.show(fleet.chosen(), task, {settings.fail_fast, settings.parallel});
  if (!job.uploads.empty()) {
    for (const std::string& line : transfer_summary(result, "uploaded")) context.console.say(line);
  }
  if (settings.detach) tell_of_detached(context, result, launch.run);
  const int status = fleet.conclude(result, {&job.composition, settings.keep_going, launch.run});
  return status == kSuccess && !settings.detach ? succeed(context) : status;
}

}  // namespace

int run(Context& context, Problems& problems) {
  const Settings& settings = context.settings;
  Job job = prepare_job(settings, problems);
  if (settings.debug) {
    print_job(job, context);
    return kSuccess;
  }
  list_uploads(context.loop, job.uploads);
  context.console.say(announcement(settings));
  // Hours may pass, and the folders change meanwhile.
  if (await_target(context)) list_uploads(context.loop, job.uploads);
  if (settings.gcloud_only) return leave_to_gcloud(context, job);
  try {
    return with_fleet(
        context, job.hosts, [&](Fleet& fleet) { return launch_job(context, job, fleet); },
        job.beyond_gcloud.empty() ? std::optional(job.composition.text) : std::nullopt);
  } catch (const GcloudRanIt& alone) {
    context.console.write(kOut, alone.result.out);
    if (alone.result.status != 0) throw_gcloud_failure(alone.result.err, target_name(settings));
    context.console.say("gcloud ran the command itself, so there is no outcome for each worker");
    return succeed(context);
  }
}

}  // namespace tpu
