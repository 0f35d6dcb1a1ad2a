#include "job/launch.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/pattern.h"
#include "base/shell.h"
#include "config/values.h"
#include "job/acquire.h"
#include "job/provenance.h"
#include "job/recorder.h"
#include "job/runs.h"
#include "process/terminal.h"
#include "protocol/peer_ssh.h"
#include "transfer/upload_digest.h"

namespace tpu {
namespace {

/// A reservation ends with its connection, so a later launch can take the name between two turns of ours. Our
/// steps have not failed then: the run has been replaced.
void count_lost_name_as_stop(PodResult& result) {
  if (std::ranges::all_of(result.workers, &Result::is<NotStarted>)) return;
  for (Result& worker : result.workers) {
    if (!worker.was_kept_from_starting(NotStarted::Cause::name_taken)) continue;
    worker.ending = NotStarted{NotStarted::Cause::stopped};
    worker.trouble = {"a later run has taken its name"};
  }
}

void check_peer_list(const Strings& peers) {
  const size_t size = join(peers, ",").size();
  if (size <= kStringLimit) return;
  throw BadInput(fmt::format("--peers: the addresses of {} come to {}, over the limit of {} for one variable",
                             counted(peers.size(), "worker"), format_bytes(size),
                             format_bytes(kStringLimit)));
}

/// On the whole pod, whichever workers run the steps.
PodResult connect_peers(Fleet& fleet) {
  PodResult introductions = fleet.carry_out([&] {
    return Work{fleet.everyone(), fleet.task(Task::Kind::errand, introduction_request(fleet.peers()))};
  });
  if (!introductions.all_ok()) return introductions;
  return fleet.collect(fleet.everyone(), trust_request(fleet.peers(), introductions.workers));
}

/// All of the request that does not depend on the pod.
StartFields describe_launch(Loop& loop, const Plan& plan) {
  const JobSpec& spec = plan.spec;
  const Composition& composition = plan.composition;
  const bool follows_first = spec.detach_after > Duration::zero();
  StartFields fields{.record = {.id = plan.run.empty() ? new_run_id() : plan.run,
                                .name = spec.name,
                                .title = title_of(composition),
                                .token = random_hex(24),
                                .arguments = recorded_arguments(composition),
                                .launcher = launcher_name(),
                                .grace = spec.grace,
                                .job = plan.job,
                                .job_digest = plan.job_digest,
                                .has_results = plan.has_results,
                                .attempt = plan.attempt,
                                .started = unix_now()},
                     .script = composition.text,
                     .environment = plan.environment,
                     .manifests = manifest_names(plan.uploads),
                     .detach = spec.detach && !follows_first,
                     .replace = spec.replace,
                     .fail_fast = spec.fail_fast,
                     .sudo = spec.sudo,
                     .is_kept = spec.detach || follows_first || !spec.name.empty(),
                     .timeout = spec.timeout,
                     .stall_timeout = spec.stall_timeout,
                     .fail_on = spec.fail_on.empty() ? "" : Pattern(spec.fail_on).text(),
                     .has_input = spec.send_stdin || !spec.interactive.empty()};
  for (const Upload& upload : plan.uploads) fields.record.upload_places.push_back(upload.destination);
  // It costs a process, which a quick command should not pay for.
  if (fields.is_kept) fields.record.commit = plan.commit ? *plan.commit : git_commit(loop, plan.uploads);
  // A run without --once can undo one with it, so it too says what it has, if that is cheap to tell.
  const std::string uploads = digest_uploads(loop, plan.uploads, /*at_any_cost=*/spec.once);
  if (spec.once) fields.once = {composition.identity, composition.old_script, uploads};
  if (!composition.content.empty() || !plan.uploads.empty()) {
    Strings family = {composition.family, spec.sudo ? "root" : ""};
    for (const Upload& upload : plan.uploads) family.push_back(upload.destination);
    fields.family = digest(family);
    fields.content = digest({composition.content, uploads});
    if (!composition.old_script.empty()) fields.old_content = digest({composition.old_content, uploads});
  }
  return fields;
}

int rank_of(const std::string& worker, const Workers& chosen) {
  const auto [slice, index] = parse_worker(worker);
  for (const WorkerId& id : chosen) {
    if (id.worker == index && id.slice == slice.value_or(chosen.front().slice)) return id.rank;
  }
  throw BadInput("--interactive: " + worker + " is not among the chosen workers, " + label_of(chosen));
}

Work start_work(Fleet& fleet, const Plan& plan, StartFields& fields) {
  const JobSpec& spec = plan.spec;
  fields.record.ranks.clear();
  for (const WorkerId& worker : fleet.chosen()) fields.record.ranks.insert(worker.rank);
  fields.pod_size = fleet.pod().routes.size();
  fields.zones.clear();
  for (const Route& route : fleet.pod().routes) fields.zones.push_back(route.zone);
  if (plan.needs_peers) fields.environment["TPU_CONFIG_HOSTS"] = join(fleet.peers(), ",");
  if (spec.peer_ssh) fields.host_file = host_file(fleet.peers());
  if (!spec.interactive.empty())
    fields.terminal = {rank_of(spec.interactive, fleet.chosen()), terminal_size(), environment_value("TERM")};
  Task task = fleet.task(Task::Kind::start, start_request(fields));
  task.token = fields.record.token;
  task.all_or_none = fields.all_or_none();
  task.has_secrets = !plan.environment.empty();
  task.timeout = spec.timeout;
  task.grace = spec.grace;
  if (!plan.uploads.empty()) task.files = plan_uploads(plan.uploads, spec.upload_delete);
  if (fields.has_input) {
    task.input = {STDIN_FILENO, input_request(fields.record.id),
                  fields.terminal ? std::optional(fields.terminal->rank) : std::nullopt};
  }
  RunRules rules{spec.fail_fast, spec.parallel};
  rules.uploads_directly = spec.upload_direct;
  if (spec.detach_after > Duration::zero()) rules.detach_after = spec.detach_after;
  return {fleet.chosen(), task, rules, /*shown=*/true, /*is_followed_next=*/!plan.job.empty()};
}

}  // namespace

std::string title_of(const Composition& composition) {
  if (composition.steps.empty()) return "(no steps)";
  const Step& last = composition.steps.back();
  return shorten(last.kind == Step::Kind::command ? join(words(last.text), " ") : last.label);
}

std::string recorded_arguments(const Composition& composition) {
  return one_line(quote_all(composition.arguments));
}

Launched launch(Site& site, Plan plan, std::optional<Plan> setup, bool create) {
  const auto list_files = [&] {
    list_uploads(site.loop, plan.uploads, plan.spec);
    if (setup) list_uploads(site.loop, setup->uploads, setup->spec);
  };
  list_files();
  if (create) ensure_pod(site);
  // Hours may pass, and the folders change meanwhile.
  if (create || site.provider.await()) list_files();
  auto found = site.provider.find(plan.is_plain ? std::optional(plan.composition.text) : std::nullopt);
  if (const auto* ran = std::get_if<RanWithoutUs>(&found)) return {*ran};
  Fleet fleet(site, std::get<Pod>(std::move(found)));
  if (setup) {
    // A setup can change what a live job is using, so a launch that will be refused must not run one.
    for (const RunRecord& run :
         plan.spec.name.empty() || plan.spec.replace ? std::vector<RunRecord>() : list_runs(fleet).runs) {
      if (run.live() && run.name == plan.spec.name) refuse_namesake(plan.spec.name, run);
    }
    Outcome outcome = launch_on(fleet, *setup);
    if (!outcome.pod.all_ok() || outcome.in_doubt || !outcome.pod.health.gone.empty() ||
        outcome.pod.end != PodResult::End::complete)
      return {outcome, /*ended_in_setup=*/true};
  }
  return {launch_on(fleet, plan)};
}

Outcome launch_on(Fleet& fleet, const Plan& plan) {
  Site& site = fleet.site();
  if (plan.needs_peers) check_peer_list(fleet.peers());
  for (const std::string& omission : omissions(plan.uploads)) site.observer.on_notice(omission);
  const Strings left_behind = minor_omissions(plan.uploads);
  for (const std::string& line : left_behind) site.observer.on_detail(line);
  StartFields fields = describe_launch(site.loop, plan);
  if (PodResult peers = plan.spec.peer_ssh ? connect_peers(fleet) : PodResult(); !peers.all_ok()) {
    site.observer.on_notice("--peer_ssh needs every worker of the pod, so no step was run");
    return fleet.judge(std::move(peers));
  }
  Recorder recorder(site, fields.record);
  PodResult result = fleet.carry_out([&] {
    Work work = start_work(fleet, plan, fields);
    work.rules.tap = [&](size_t index, const Chunk& chunk) {
      recorder.add(fleet.chosen(), index, chunk);
      return true;
    };
    return work;
  });
  count_lost_name_as_stop(result);
  if (result.any(Status::failed)) {
    for (const std::string& line : left_behind) site.observer.on_notice(line);
  }
  Outcome outcome = fleet.judge(std::move(result), fields.record, /*just_ended=*/true);
  recorder.conclude(outcome);
  return outcome;
}

}  // namespace tpu
