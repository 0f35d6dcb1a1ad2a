#include <fmt/format.h>
#include <unistd.h>

#include "base/shell.h"
#include "config/load.h"
#include "exit_status.h"
#include "gcloud/client.h"
#include "job/launch.h"
#include "keep.h"
#include "report/json_events.h"
#include "tpus.h"
#include "transfer/rsync.h"
#include "verbs.h"

namespace tpu {
namespace {

/// Adds the problems that only the whole of the settings shows.
Plan check_plan(Context& context) {
  const Settings& settings = context.settings;
  Problems& problems = context.problems;
  context.provider();
  Plan plan = plan_job(settings, settings, settings.origin, problems);
  const bool has_steps = settings.install_accelerate || !settings.steps.empty();
  if (!has_steps && settings.upload.empty() && !settings.peer_ssh && !settings.incomplete)
    problems.add("", "there are no steps to run; add --command, --command_file or --recipe (see --help)");
  Strings beyond = beyond_gcloud(settings);
  if (plan.needs_peers && !settings.peers && !settings.peer_ssh)
    beyond.emplace_back("a recipe that needs --peers");
  plan.is_plain = beyond.empty();
  if (settings.gcloud_only && !plan.is_plain) {
    problems.add(settings.origin("gcloud_only"),
                 fmt::format("gcloud alone cannot do {}; drop that or gcloud_only", join(beyond, ", ")));
  }
  if (!settings.log_dir.empty() && is_present(settings.log_dir) && !fs::is_directory(settings.log_dir))
    problems.add(settings.origin("log_dir"), settings.log_dir + " is a file; name a folder");
  if (settings.relaunches() && settings.name.empty())
    problems.add(settings.origin(settings.restarts ? "restarts" : "retries"),
                 "a job that is launched again needs a name; add --name NAME");
  if (!settings.delete_after.empty()) lifecycle_for(context, "--delete_after");
  if (const Lifecycle* cloud = settings.create ? lifecycle_for(context, "--create") : nullptr)
    cloud->check_creatable(problems);
  if (!settings.fetch.empty() && !settings.debug) problems.attempt("", require_rsync);
  return plan;
}

std::optional<Plan> check_setup(Context& context) {
  if (context.settings.setup.empty()) return std::nullopt;
  const Settings setup = load_setup(context.settings, context.problems);
  if (setup.steps.empty() && !setup.install_accelerate && setup.upload.empty() && !setup.peer_ssh &&
      !setup.incomplete)
    context.problems.add(context.settings.origin("setup"),
                         "[profile." + context.settings.setup + "] has no steps and no uploads");
  return plan_job(setup, setup, setup.origin, context.problems);
}

Strings files_and_variables(const Plan& plan) {
  Strings parts;
  for (const Upload& upload : plan.uploads) {
    parts.push_back(fmt::format(
        "upload {} to {}{}", quote(upload.source.string()), quote_worker_path(upload.destination),
        plan.spec.upload_delete && upload.is_folder ? ", deleting what earlier uploads left" : ""));
  }
  for (const auto& variable : plan.environment)
    parts.push_back("env " + variable.first + " (its value is sent on ssh's stdin)");
  for (const std::string& pattern : plan.spec.upload_exclude)
    parts.push_back("leave out of uploads: " + quote(pattern));
  return parts;
}

/// What a run does that the printed command does not show.
Strings unprinted_parts(const Plan& plan, const Settings& settings) {
  Strings parts = files_and_variables(plan);
  if (plan.needs_peers && !settings.peers) parts.emplace_back("--peers");
  const Strings beyond = beyond_gcloud(settings);
  const Strings shown_already =
      words("--upload --env --env_file --worker --node --hosts --queued_resource --instance_group");
  for (const Setting* setting : all_settings()) {
    const bool in_use =
        std::ranges::count(beyond, setting->flag()) != 0 || (setting->name == "replace" && settings.replace);
    if (!in_use || std::ranges::count(shown_already, setting->flag()) != 0) continue;
    const std::string value = setting->is_switch() ? "" : " " + quote_all(setting->values(settings));
    parts.push_back(fmt::format("{}{}: {}", setting->flag(), value, setting->help));
  }
  return parts;
}

/// --debug: the command on stdout, and what is not in it as comments on stderr.
int print_plan(Context& context, const Plan& plan, const std::optional<Plan>& setup) {
  Provider& provider = context.site().provider;
  const auto print_commands = [&](const Plan& steps) {
    for (const Strings& argv : provider.plain_commands(steps.composition.text))
      context.console.write(kOut, quote_all(argv) + "\n");
  };
  for (const std::string& part : setup ? files_and_variables(*setup) : Strings())
    context.console.say("# setup: " + replace_all(part, "\n", "\n# "));
  for (const std::string& part : unprinted_parts(plan, context.settings))
    context.console.say("# " + replace_all(part, "\n", "\n# "));
  if (context.settings.create) print_creation(context, *provider.lifecycle());
  if (setup) print_commands(*setup);
  print_commands(plan);
  if (context.settings.delete_after.empty()) return kSuccess;
  context.console.write(kOut, "# when the job is over:\n");
  print_deletion(context, *provider.lifecycle());
  return kSuccess;
}

/// accelerate's words are kept for what is plainly a setup.
int succeed(Context& context, const Plan& plan, const std::string& plain_words = "succeeded") {
  const std::vector<Step>& steps = plan.composition.steps;
  const bool is_setup =
      plan.spec.name.empty() &&
      (context.settings.install_accelerate || plan.spec.once ||
       (!steps.empty() && steps.back().kind != Step::Kind::command && plan.uploads.empty()));
  context.flush();
  const int failure = context.writer.failure();
  if (failure == 0 || failure == EPIPE)
    context.console.say(
        context.console.paint(kErr, Colour::green, is_setup ? "Successfully setup pod." : plain_words));
  return kSuccess;
}

void warn_of_unread_stdin(Context& context) {
  const auto reads_it = [](const StepRequest& step) {
    return step.kind == StepKind::file && step.value == "-";
  };
  const Settings& settings = context.settings;
  if (settings.send_stdin || !settings.interactive.empty() || std::ranges::any_of(settings.steps, reads_it) ||
      !has_unread_data(STDIN_FILENO))
    return;
  context.console.say(
      "tpu-config: warning: stdin was not sent to the workers; add --stdin, or to run it, use --command_file "
      "-");
}

int leave_to_gcloud(Context& context, const Plan& plan) {
  const Command command =
      Gcloud::command(context.site().provider.plain_commands(plan.composition.text).front());
  context.flush();
  const int status = run_in_foreground(context.loop, command);
  return status == 0 ? succeed(context, plan) : status;
}

void tell_of_detached(Context& context, const Outcome& outcome) {
  const Settings& settings = context.settings;
  const auto count = static_cast<size_t>(std::ranges::count_if(outcome.pod.workers, &Result::is<Detached>));
  if (count == 0 && !outcome.pod.all_ok()) return;
  context.console.write(kOut, settings.output == "json" ? detached_event(outcome.run) : outcome.run + "\n");
  if (count == 0) return;  // --once skipped them all, as the remarks will say.
  context.console.say(fmt::format("started on {}; follow it with: tpu-config attach {}",
                                  counted(count, "worker"),
                                  settings.name.empty() ? outcome.run : settings.name));
  if (settings.fail_fast)
    context.console.say(
        "--fail_fast guarded only the start; tpu-config attach --fail_fast stops all when one fails");
}

}  // namespace

int run_verb(Context& context) {
  const Settings& settings = context.settings;
  const Plan plan = check_plan(context);
  const std::optional<Plan> setup = check_setup(context);
  Site& site = context.site();
  if (settings.debug) return print_plan(context, plan, setup);
  context.announce();
  if (settings.gcloud_only) return leave_to_gcloud(context, plan);

  if (settings.needs_keeper()) return keep(context, plan, setup);

  const auto [launched, ended_in_setup] = launch(site, plan, setup, settings.create);
  if (const auto* ran = std::get_if<RanWithoutUs>(&launched)) {
    context.console.write(kOut, ran->output);
    context.console.say("gcloud ran the command itself, so there is no outcome for each worker");
    return succeed(context, plan);
  }
  const auto& outcome = std::get<Outcome>(launched);
  if (ended_in_setup) {
    const int status = context.conclude(outcome, {.composition = &setup->composition});
    context.console.say("the setup did not succeed, so the job was not launched");
    return status;
  }
  warn_of_unread_stdin(context);
  const bool has_left = settings.detach_after > Duration::zero()
                            ? std::ranges::any_of(outcome.pod.workers, &Result::is<Detached>)
                            : settings.detach;
  if (has_left) tell_of_detached(context, outcome);
  const int status = context.conclude(outcome, {.composition = &plan.composition,
                                                .keep_going = settings.keep_going,
                                                .offer_retry = true,
                                                .all_or_none = settings.fail_fast || !settings.name.empty()});
  if (status != kSuccess || has_left) return status;
  return succeed(context, plan,
                 fmt::format("succeeded on {} after {}", counted(outcome.pod.workers.size(), "worker"),
                             format_elapsed(outcome.pod.elapsed)));
}

}  // namespace tpu
