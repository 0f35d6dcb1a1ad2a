#include "keep.h"

#include <fmt/format.h>
#include <unistd.h>

#include "away.h"
#include "away_duty.h"
#include "away_owner.h"
#include "bucket/home.h"
#include "config/dotenv.h"
#include "exit_status.h"
#include "gcloud/client.h"
#include "gcloud/defaults.h"
#include "jobs.h"
#include "kept_run.h"
#include "sweep.h"
#include "verbs.h"

namespace tpu {
namespace {

/// So that nothing that the user tells gcloud later reaches this process.
void pin_account_and_project(Context& context, const TargetSpec& target) {
  if (!target.hosts.empty()) return;
  require_gcloud();
  GcloudDefaults defaults = read_gcloud_defaults();
  if (defaults.project.empty() && target.project.empty()) {
    Gcloud gcloud(context.loop, context.report);
    defaults = ask_gcloud_defaults(gcloud);
    if (defaults.project.empty())
      throw BadInput("no project is set; add --project, or run: gcloud config set project NAME");
  }
  pin_gcloud(defaults);
}

/// Leaves in `job` what was stored, with the values of the variables that it had.
HeldJob store_with_values(Context& context, Job& job, std::optional<SweepOrder> order) {
  Variables values = job.steps.environment;
  Variables setup_values = job.setup ? job.setup->environment : Variables();
  HeldJob held = order ? store_sweep(context.loop, context.report, std::move(job), std::move(*order))
                       : store_job(context.loop, context.report, std::move(job));
  job = held.folder.job();
  job.steps.environment = std::move(values);
  if (job.setup) job.setup->environment = std::move(setup_values);
  return held;
}

int send_job(Context& context, const RunRequest& request, Job job, std::optional<SweepOrder> order) {
  fit_for_machine(request, job);
  if (!job.keep.bucket.empty()) check_bucket_for(context.loop, context.report, job);
  const JobFolder folder(new_parcel_folder());
  if (order) {
    pack_sweep(context.loop, context.report, SweepFolder(folder.path()), job, std::move(*order));
  } else {
    freeze_job(context.loop, context.report, job, folder.uploads());
    folder.store(job);
  }
  return send_away(context, request, {folder.path(), job.name, job.id, values_of(job)});
}

int run_held(Context& context, HeldJob held, Job job, Duration detach_after, bool is_unasked) {
  const auto run = is_sweep(job) ? run_sweep : run_keeper;
  return run(context, std::move(held), std::move(job), detach_after, is_unasked);
}

struct Review {
  std::optional<int> status;  ///< If there is no more to do.
  bool is_over = false;       ///< No more runs are launched.
};

/// Says how it has ended, if it has.
Review review(Context& context, const JobFolder& folder, const Job& job) {
  if (is_sweep(job)) {
    const SweepState state = SweepFolder(folder.path()).read_journal();
    if (!state.has_ended()) return {.is_over = state.is_over()};
    tell_of_sweep(context, job, state);
    return {exit_status_of(state)};
  }
  const StoredJob stored{folder, job, folder.state()};
  if (stored.state.in<Ended>() == nullptr) return {.is_over = stored.state.is_over()};
  context.console.say(describe_job(status_by_folder(stored)));
  return {exit_status_of(stored.state)};
}

Job resolve_launch(Context& context, const RunRequest& request, Plan steps, std::optional<Plan> setup) {
  pin_account_and_project(context, request);
  Job job{.target = request,
          .create = request,
          .connection = request,
          .keep = request,
          .log_dir = request.log_dir,
          .steps = std::move(steps),
          .setup = std::move(setup)};
  resolve_job(context.loop, job);
  return job;
}

/// Fills in the values of a stored job's variables. A setup's own value of NAME is given as setup_NAME.
void take_values(Job& job, const Keeping& keeping, Problems& problems) {
  if (job.steps.environment.empty() && (!job.setup || job.setup->environment.empty())) return;
  const Variables given = keeping.values();
  const auto fill = [&](Plan& plan, const std::string& prefix) {
    for (auto& [name, value] : plan.environment) {
      const auto found = given.contains(prefix + name) ? given.find(prefix + name) : given.find(name);
      if (found == given.end())
        problems.add("", fmt::format("the job needs a value for {0}; give {0}=VALUE on stdin", name));
      if (found != given.end()) value = found->second;
    }
  };
  fill(job.steps, "");
  if (job.setup) fill(*job.setup, "setup_");
  if (problems.empty() && !differences(job, job.digest).empty())
    problems.add(
        "stdin",
        "these are not the values that the job was launched with; to change them, launch it with --replace");
}

/// As own_name_here, for a folder that is taken up again. Throws BadInput if a VM or a HOST has taken it
/// over.
std::shared_ptr<void> resume_lease(Context& context, const Job& job) {
  if (job.keep.bucket.empty() || job.keep.is_elsewhere()) return nullptr;
  const std::string url =
      lease_url(job.keep.bucket, job.name, keeper_place("here", job.target, job.connection).pod_key);
  const LeaseHolder us = lease_holder_for("here");
  const std::optional<LeaseHolder> other = successor_of(context, url, us);
  if (other && other->keeper != "here") {
    throw BadInput(
        fmt::format("a keeper on {} has taken {} over; to take it back, give the job's own command",
                    other->title(), job.name));
  }
  // A folder may be carried to another computer.
  if (other) {
    Storage storage(context.loop, context.report);
    take_lease(storage, url, us, "");
  }
  return std::make_shared<HeldLease>(context, job.name, url, us);
}

}  // namespace

void stand_in_for_launch(Context& context, const Job& job, const fs::path& folder) {
  std::error_code gone;
  fs::current_path(job.directory, gone);
  if (gone) fs::current_path(folder);
  context.set_site(
      {.target = job.target, .create = job.create, .connection = job.connection, .settle = job.keep.settle});
  aim_at(context, job, job.target, job.connection);
}

int keep(Context& context, const RunRequest& request, Plan steps, std::optional<Plan> setup,
         std::optional<SweepOrder> order) {
  Job job = resolve_launch(context, request, std::move(steps), std::move(setup));
  if (order) context.console.say(describe_order(request, *order));
  if (request.is_elsewhere()) return send_job(context, request, std::move(job), std::move(order));
  const auto owned = own_name_here(context, request, job.name);
  HeldJob held = store_with_values(context, job, std::move(order));
  const int status =
      run_held(context, std::move(held), std::move(job), request.detach_after, /*is_unasked=*/false);
  if (owned && status == kBadInput) owned->give_back();
  return status;
}

int keep_folder(Context& context, const KeepRequest& request, const Keeping& keeping) {
  HeldJob held{JobFolder(keeping.folder)};
  Job job = held.folder.job();
  const SweepFolder sweep(keeping.folder);
  const bool has_points = is_sweep_folder(keeping.folder);
  if (keeping.is_sent) {
    take_values(job, keeping, context.problems);
    context.problems.throw_if_any();
    // This machine's clock tells which of its jobs is the later one.
    job.launched = unix_now();
    held = store_with_values(context, job,
                             has_points ? std::optional(order_of(sweep.read_journal())) : std::nullopt);
  } else {
    held.lock = held.folder.lock();
    if (!held.lock)
      throw BadInput(fmt::format("{} has a keeper already (pid {})", job.name, held.folder.keeper()));
    const Review found = review(context, held.folder, job);
    if (found.status) return *found.status;
    if (!found.is_over) take_values(job, keeping, context.problems);
    context.problems.throw_if_any();
  }
  keeping.on_held(held.folder.path());

  // Before the working folder changes.
  if (!request.log_dir.empty()) job.log_dir = fs::absolute(request.log_dir).string();
  context.output.log_dir = job.log_dir;
  stand_in_for_launch(context, job, held.folder.path());
  if (!keeping.is_sent && !has_points) context.announce();
  const auto lease = resume_lease(context, job);
  const bool is_unasked = !keeping.is_sent && job.keep.is_elsewhere();
  return run_held(context, std::move(held), std::move(job), keeping.detach_after, is_unasked);
}

int keep_verb(Context& context, const KeepRequest& request) {
  context.problems.throw_if_any();
  const fs::path folder = JobFolder(request.operands.front()).path();
  if (request.debug) {
    const Job job = JobFolder(folder).job();
    context.console.say(
        fmt::format("# would keep {} ({}) on {}", job.name, job.id, join(job.address.names, ",")));
    return kSuccess;
  }
  if (const auto status = keep_sweep_task(context, folder)) return *status;
  if (is_machine_folder(folder)) return tend_machine(context, folder);
  if (Duty::is_at(folder)) return keep_duty(context, request, Duty(folder));
  const auto values_on_stdin = [&] {
    Variables given;
    if (isatty(STDIN_FILENO) == 0)
      read_dotenv(read_text("-", kConfigLimit), "stdin", given, context.problems);
    return given;
  };
  return keep_folder(context, request, {folder, values_on_stdin});
}

}  // namespace tpu
