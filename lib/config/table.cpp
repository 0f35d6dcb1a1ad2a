#include "config/table.h"

#include <algorithm>

#include "config/values.h"

namespace tpu {

const std::vector<SettingGroup>& setting_groups() {
  using S = Settings;
  using enum Setting::Trait;
  using enum Verb::Bit;
  // clang-format off
  static const std::vector<SettingGroup> groups = {
    {"Pod", {
      {"tpu_name", &S::tpu_name, "[USER@]NAME", "The TPU to run on.", kOnPod | kDisconnect, kTarget, check_login},
      {"tpu_zone", &S::tpu_zone, "ZONE", "Its zone; without one, gcloud's default applies.", kOnPod, 0, check_name},
      {"fallback_zone", &S::fallback_zone, "ZONE", "Another zone to find it in, or to create it in when there is no capacity.",
       kOnPod, kBeyondGcloud, check_name},
      {"project", &S::project, "PROJECT", "The Google Cloud project; without one, gcloud's default applies.", kOnPod | kList | kSubmit, 0, check_project},
      {"queued_resource", &S::queued_resource, "[USER@]NAME", "Run on the slices of a queued resource instead.", kOnPod | kDisconnect,
       kTarget | kBeyondGcloud, check_login},
      {"instance_group", &S::instance_group, "[USER@]NAME", "Run on the VMs of a managed instance group instead, as TPU7x needs.",
       kOnPod | kDisconnect, kTarget | kBeyondGcloud, check_login},
      {"region", &S::region, "REGION", "The region of a regional instance group. For submit: where the job runs.", kOnPod | kSubmit, 0, check_name},
      {"hosts", &S::hosts, "HOSTS", "Run on any ssh machines instead: a,user@b:2222, gpu[1-4], or @FILE with a list, hostfile or inventory.", kOnPod | kDisconnect,
       kTarget | kBeyondGcloud | kNotDiscovered | kLocalPath},
      {"worker", &S::worker, "LIST", "The workers of each slice to use: all, 3 or 0,2-5.", kConnecting,
       kBeyondGcloud | kNumeric, check_ranges},
      {"node", &S::node, "LIST", "The slices of a queued resource to use.", kConnecting, kBeyondGcloud | kNumeric, check_ranges},
      {"wait", &S::wait, "DURATION", "Wait this long for the TPU to be ready, or for capacity to make it.", kConnecting | kCreate, kBeyondGcloud},
      {"tpu_type", &S::tpu_type, "TYPE", "The type to create, such as v6e-16. A pod of another size is refused. "
       "For submit: the type to run on.", kConnecting | kCreate | kSubmit,
       kBeyondGcloud, check_tpu_type},
      {"num_tpu_hosts", &S::num_tpu_hosts, "N", "The same check by number; it overrides --tpu_type.", kConnecting | kCreate,
       kBeyondGcloud, check_positive},
    }},
    {"Creating and deleting", {
      {"create", &S::create, "", "First make sure that the TPU is there, as the verb create does.", kRun,
       kBeyondGcloud | kProfileOnly},
      {"spot", &S::spot, "", "Create a spot TPU. For submit: run on a spot TPU.", kWithSteps | kCreate},
      {"runtime_version", &S::runtime_version, "VERSION", "The software to create it with; by default its generation's.",
       kRun | kCreate, 0, check_name},
      {"slices", &S::slices, "N", "Create a queued resource of N slices.", kRun | kCreate, 0, check_positive},
      {"create_flag", &S::create_flag, "FLAG", "Pass a flag to gcloud's create, as in --create_flag=--network=mine.",
       kRun | kCreate, kNotDiscovered, check_create_flag},
      {"delete_after", &S::delete_after, "success|end", "Delete the TPU when the job is over, if we made it and it is idle.",
       kRun, kBeyondGcloud | kProfileOnly},
      {"yes", &S::yes, "", "For delete: do not ask.", kDelete, kNotDiscovered},
    }},
    {"Steps", {
      {"recipe", StepKind::recipe, "NAME [KEY=VALUE]...", "Run a built-in recipe, or your own .toml one.", kWithSteps, kExclusive | kLocalPath},
      {"command", StepKind::command, "COMMAND...", "Run each value as one command.", kWithSteps, kExclusive, check_command},
      {"command_file", StepKind::file, "FILE", "Run a #! script or a list of commands; - reads stdin.", kWithSteps, kExclusive | kLocalPath},
      {"setup", &S::setup, "PROFILE", "First run that profile's uploads and steps, as under --once. "
       "For submit: build that profile's uploads and steps into the image.", kWithSteps, kBeyondGcloud},
      {"install_accelerate", &S::install_accelerate, "", "Install accelerate with pip before the other steps.", kWithSteps},
      {"accelerate_version", &S::accelerate_version, "VERSION", "latest, dev, 1.2.0, or a range such as '>=1.0,<2'.", kWithSteps,
       0, check_accelerate_version},
      {"workdir", &S::workdir, "DIR", "Start there. Otherwise commands and lists alone start in /usr/share, and "
       "anything with a script, recipe or upload in the worker's home. For shell: start there.", kWithSteps | kShell},
      {"venv", &S::venv, "DIR", "Activate the venv or conda environment in this folder first.", kWithSteps | kShell},
      {"keep_going", &S::keep_going, "", "Go on after a command fails; only the last one's status counts.", kWithSteps},
      {"sudo", &S::sudo, "", "Run the steps as root.", kWithSteps, kExclusive | kBeyondGcloud},
      {"once", &S::once, "", "Skip the steps where they have succeeded with the same environment and uploads.", kRun,
       kBeyondGcloud},
    }},
    {"Files and environment", {
      {"upload", &S::upload, "SRC[:DEST]", "Send a file or folder first; a git checkout leaves out what git ignores.", kWithSteps,
       kExclusive | kBeyondGcloud | kLocalPath},
      {"upload_delete", &S::upload_delete, "", "Remove files that an earlier upload sent and that are now gone.", kRun},
      {"upload_exclude", &S::upload_exclude, "PATTERN", "Leave out of uploads what matches, as a line of .gitignore would.",
       kWithSteps, 0, check_exclusion},
      {"upload_direct", &S::upload_direct, "", "Send uploads to each worker, and do not let one pass them on.", kRun},
      {"env", &S::env, "NAME[=VALUE]", "Set a variable for the steps; NAME alone passes the local value. "
       "For submit: put NAME=VALUE in the job's spec, which others can read.", kWithSteps | kShell,
       kExclusive | kBeyondGcloud, check_variable},
      {"env_file", &S::env_file, "FILE", "Set the variables of a dotenv file; --env wins over it.", kRun | kShell,
       kBeyondGcloud | kLocalPath | kProfileOnly},
      {"stdin", &S::send_stdin, "", "Send our stdin to every worker's steps.", kRun, kBeyondGcloud | kFlagOnly},
      {"interactive", &S::interactive, "WORKER", "Give that worker's steps a terminal, as pdb needs: 3, or SLICE:3.", kRun,
       kBeyondGcloud | kFlagOnly, check_worker},
      {"allow_missing", &S::allow_missing, "", "For fetch and --fetch: succeed if at least one worker has the path.", kFetch | kRun},
      {"peers", &S::peers, "", "Set TPU_CONFIG_HOSTS to the internal addresses of the whole pod.", kRun, kBeyondGcloud},
      {"peer_ssh", &S::peer_ssh, "", "Also let the workers ssh to each other, and set TPU_CONFIG_HOSTFILE.", kRun,
       kBeyondGcloud},
    }},
    {"Running and stopping", {
      {"detach", &S::detach, "", "Return once every worker has started, and print the run's id. "
       "For submit: return once the job exists, and print its name.", kWithSteps, kExclusive | kBeyondGcloud},
      {"detach_after", &S::detach_after, "DURATION", "Follow the run for this long, then detach if all is well.", kRun,
       kBeyondGcloud},
      {"name", &S::name, "NAME", "Name the run. It starts on every chosen worker or on none, and not beside a live namesake. "
       "For runs, attach, logs, status, stacks and stop: choose the runs of this name. For submit: name the job.",
       kWithSteps | kRuns | kAttach | kStop | kLooking,
       kBeyondGcloud, check_name},
      {"replace", &S::replace, "", "Stop a live namesake once all else is ready, and wait for it to end.", kRun},
      {"fail_fast", &S::fail_fast, "", "Start nowhere until every worker is connected; stop all when one fails. "
       "For attach: stop all workers when one fails.", kRun | kAttach,
       kBeyondGcloud},
      {"timeout", &S::timeout, "DURATION", "Stop a worker's steps after this long. For attach: stop following after this long. "
       "For submit: end the job after this long.", kWithSteps | kAttach, kBeyondGcloud},
      {"stall_timeout", &S::stall_timeout, "DURATION", "Stop a worker that has printed nothing for this long.", kRun,
       kBeyondGcloud},
      {"fail_on", &S::fail_on, "REGEX", "Fail a worker that prints a matching line, as grep -E reads it.", kRun,
       kBeyondGcloud, check_pattern},
      {"grace", &S::grace, "DURATION", "When stopping, the time between TERM and KILL. A run remembers its own.", kRun | kStop | kAttach},
      {"parallel", &S::parallel, "N", "Run on at most N workers at a time.", kRun | kFetch, kBeyondGcloud, check_positive},
    }},
    {"Keeping a job alive", {
      {"restarts", &S::restarts, "N", "Launch again, up to N times, after a preemption or a worker's restart.", kRun,
       kBeyondGcloud | kProfileOnly},
      {"retries", &S::retries, "N", "Launch again, up to N times, after the job's own failure or stall.", kRun,
       kBeyondGcloud | kProfileOnly},
      {"deadline", &S::deadline, "DURATION", "End the whole job after this long, waits included.", kRun, kBeyondGcloud},
      {"settle", &S::settle, "DURATION", "Believe an end only if the TPU is still healthy this much later.", kRun},
      {"fetch", &S::fetch, "REMOTE:DIR", "When the job is over, copy this from each worker, as the verb fetch does.", kRun,
       kBeyondGcloud | kLocalPath | kProfileOnly, check_fetch},
      {"on_event", &S::on_event, "COMMAND", "Run this here at each start, preemption, failure and end, with JSON on its stdin.",
       kRun, kBeyondGcloud | kNotDiscovered},
    }},
    {"Vertex AI", {
      {"image", &S::image, "NAME", "For submit: where to keep the job's image, such as gcr.io/PROJECT/NAME.", kSubmit},
      {"base_image", &S::base_image, "IMAGE", "For submit: the image to build it on.", kSubmit},
      {"rebuild", &S::rebuild, "", "For submit: build it even if its inputs have not changed.", kSubmit},
    }},
    {"Output", {
      {"output", &S::output, "lines|fold|first|json|none", "Labelled live lines; equal output once, at the end; "
       "the first worker's bytes; JSON Lines; or nothing.", (Verb::kConnecting & ~kShell) | kList | kSubmit, kBeyondGcloud},
      {"log_dir", &S::log_dir, "DIR", "Keep each worker's exact bytes in DIR/WORKER.out and .err.", kRun | kAttach | kLogs,
       kBeyondGcloud | kLocalPath},
      {"tail", &S::tail, "N", "For attach and logs: show only each worker's last N lines.", kAttach | kLogs, kExclusive},
      {"since", &S::since, "DURATION", "For logs: show only what was written this recently.", kLogs},
      {"attempt", &S::attempt, "N", "For logs and status: an earlier attempt of a job.", kLogs | kStatus, kFlagOnly,
       check_positive},
      {"grep", &S::grep, "REGEX", "For logs: show only the lines that match, as grep -E reads it.", kLogs, 0, check_pattern},
      {"timestamps", &S::timestamps, "", "Start each line with the time when it was written.", kWithSteps | kAttach | kLogs,
       kBeyondGcloud},
      {"follow", &S::follow, "", "For logs and status: go on until the run ends.", kLogs | kStatus, kFlagOnly},
      {"verbose", &S::verbose, "", "Show gcloud's progress, and at once what holds a worker up.", kOnPod | kList | kSubmit},
    }},
    {"Connection", {
      {"use_alpha", &S::use_alpha, "", "Use gcloud alpha.", kOnPod | kList},
      {"internal_ip", &S::internal_ip, "", "Connect to the workers' internal addresses.", kConnecting},
      {"tunnel_through_iap", &S::tunnel_through_iap, "", "Connect through Identity-Aware Proxy (uses gcloud alpha).", kConnecting},
      {"ssh_key_file", &S::ssh_key_file, "FILE", "The private key to log in with.", kConnecting, kLocalPath},
      {"ssh_flag", &S::ssh_flag, "FLAG", "Pass a flag to ssh. As in gcloud, it is split at white space.", kConnecting, kNotDiscovered},
      {"connect_timeout", &S::connect_timeout, "DURATION", "Keep trying to reach a worker for this long.", kConnecting},
      {"persist", &S::persist, "DURATION", "Keep connections this long after their last use; 0 keeps none.", kConnecting},
      {"forward", &S::forward, "[LOCAL:]PORT", "For shell: carry a port of the worker to this computer.", kShell,
       kExclusive | kNumeric, check_forward},
      {"gcloud_only", &S::gcloud_only, "", "Leave the whole run to gcloud, with its retries and its exit status.", kRun, kExclusive},
    }},
    {"Configuration", {
      {"config_file", &S::config_file, "FILE", "Read this file instead of the discovered ones: TOML, or "
       "accelerate's .yaml or .json.", kAny, kFlagOnly | kLocalPath},
      {"profile", &S::profile, "NAME", "Apply the [profile.NAME] table.", kAny, kFlagOnly},
      {"debug", &S::debug, "", "Print the command and start nothing. --dry_run is the same.", kAny},
      {"show_config", &S::show_config, "", "Print the merged settings as TOML, each with its origin.", kAny, kFlagOnly},
      {"help", &S::help, "", "Print this help.", kAny, kFlagOnly},
      {"version", &S::version, "", "Print the version.", kAny, kFlagOnly},
    }},
  };
  // clang-format on
  return groups;
}

const std::vector<Verb>& verbs() {
  using enum Verb::Bit;
  static const std::vector<Verb> table = {
      {"", kRun, "", 0, 0, "Run the steps on every worker."},
      {"runs", kRuns, "", 0, 0, "List the runs that the workers remember."},
      {"attach", kAttach, "[ID|NAME]", 0, 1, "Replay and follow a run, and exit as it does."},
      {"logs", kLogs, "[ID|NAME]", 0, 1, "Print a run's output so far, or a part of it."},
      {"status", kStatus, "[ID|NAME]", 0, 1, "Show each worker's state, silence, load and last line."},
      {"stacks", kStacks, "[ID|NAME]", 0, 1, "Show where the run's Python processes are."},
      {"stop", kStop, "[ID|NAME]", 0, 1, "End a run and its children, or a kept job for good."},
      {"fetch", kFetch, "REMOTE DIR", 2, 2,
       "Copy a file, a folder or a pattern's matches from each worker into DIR/WORKER/."},
      {"shell", kShell, "", 0, 0, "Open a shell on one worker, with the steps' folder, venv and variables."},
      {"create", kCreate, "", 0, 0,
       "Make sure that the TPU is there: create it, or replace one that is dead."},
      {"delete", kDelete, "", 0, 0, "Delete the TPU or queued resource."},
      {"list", kList, "", 0, 0, "List the project's TPUs and queued resources, in all zones."},
      {"submit", kSubmit, "", 0, 0, "Build the steps into an image, and run it on Vertex AI's TPUs."},
      {"doctor", kDoctor, "", 0, 0, "Check gcloud, the login, the TPU and each worker."},
      {"recipes", kLocal, "[NAME]", 0, 1, "List the recipes, or explain one."},
      {"disconnect", kDisconnect, "", 0, 0, "Close the connections to the pod; with none named, to all."},
      {"generate", kLocal, "bash|zsh|man|reference", 1, 1,
       "Print shell completions, the man page or the reference."},
  };
  return table;
}

const std::vector<const Setting*>& all_settings() {
  static const std::vector<const Setting*> settings = [] {
    std::vector<const Setting*> flat;
    for (const SettingGroup& group : setting_groups()) {
      for (const Setting& setting : group.settings) flat.push_back(&setting);
    }
    return flat;
  }();
  return settings;
}

const Setting* find_setting(std::string_view name) {
  const auto found = std::ranges::find_if(all_settings(), [&](const Setting* setting) {
    return setting->name == name || setting->key() == name;
  });
  return found == all_settings().end() ? nullptr : *found;
}

std::string Setting::key() const {
  const bool plural = is_step() && std::get<StepKind>(field) != StepKind::file;
  return std::string(name) + (plural ? "s" : "");
}

Strings Setting::choices() const {
  return contains(value_name, "|") ? split(value_name, '|') : Strings();
}

Strings Setting::values(const Settings& settings) const {
  struct Reader {
    const Settings& from;
    Strings operator()(bool Settings::*member) const { return {from.*member ? "true" : "false"}; }
    Strings operator()(Strings Settings::*member) const { return from.*member; }
    Strings operator()(Duration Settings::*member) const { return {format_duration(from.*member)}; }
    Strings operator()(std::string Settings::*member) const {
      return (from.*member).empty() ? Strings() : Strings{from.*member};
    }
    Strings operator()(std::optional<int> Settings::*member) const {
      return from.*member ? Strings{std::to_string(*(from.*member))} : Strings();
    }
    Strings operator()(StepKind kind) const {
      Strings found;
      for (const StepRequest& step : from.steps) {
        if (step.kind == kind) found.push_back(step.value);
      }
      return found;
    }
  };
  return std::visit(Reader{settings}, field);
}

}  // namespace tpu
