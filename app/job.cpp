#include "job.h"

#include <fmt/format.h>

#include "base/shell.h"
#include "compose/steps.h"
#include "config/load.h"
#include "gcloud/argv.h"
#include "run/environment.h"
#include "target.h"

namespace tpu {
namespace {

Strings parts_outside_the_string(const Job& job, const Settings& settings) {
  Strings parts;
  for (const Upload& upload : job.uploads) {
    parts.push_back(fmt::format(
        "upload {} to {}{}", quote(upload.source.string()), quote_worker_path(upload.destination),
        settings.upload_delete && upload.is_folder ? ", deleting what earlier uploads left" : ""));
  }
  for (const auto& variable : job.environment)
    parts.push_back("env " + variable.first + " (its value is sent on ssh's stdin)");
  if (job.needs_peers && !settings.peers) parts.emplace_back("--peers");
  const Strings shown_already = words("--upload --env --worker --node --hosts --queued_resource");
  for (const Setting* setting : all_settings()) {
    const bool in_use = std::ranges::count(job.beyond_gcloud, setting->flag()) != 0 ||
                        (setting->name == "replace" && settings.replace);
    if (!in_use || std::ranges::count(shown_already, setting->flag()) != 0) continue;
    const std::string value = setting->is_switch() ? "" : " " + quote_all(setting->values(settings));
    parts.push_back(fmt::format("{}{}: {}", setting->flag(), value, setting->help));
  }
  return parts;
}

}  // namespace

Job prepare_job(const Settings& settings, Problems& problems) {
  Job job{.hosts = check_target(settings, problems), .beyond_gcloud = beyond_gcloud(settings)};
  const std::vector<Step> steps = gather_steps(settings, problems);
  const bool asked_for_steps = settings.install_accelerate || !settings.steps.empty();
  if (!asked_for_steps && settings.upload.empty() && !settings.peer_ssh && !settings.incomplete) {
    problems.add("", "there are no steps to run; add --command, --command_file or --recipe (see --help)");
  }
  problems.attempt("", [&] { job.composition = compose(steps, settings); });
  job.environment = resolve_environment(settings, problems);
  job.uploads = resolve_uploads(settings, problems);
  const bool for_a_recipe = std::ranges::any_of(steps, &Step::needs_peers);
  job.needs_peers = settings.peers || settings.peer_ssh || for_a_recipe;
  if (for_a_recipe) job.beyond_gcloud.emplace_back("a recipe that needs --peers");
  if (settings.gcloud_only && !job.beyond_gcloud.empty()) {
    problems.add(
        settings.origin("gcloud_only"),
        fmt::format("gcloud alone cannot do {}; drop that or gcloud_only", join(job.beyond_gcloud, ", ")));
  }
  if (!settings.log_dir.empty() && is_present(settings.log_dir) && !fs::is_directory(settings.log_dir)) {
    problems.add(settings.origin("log_dir"), settings.log_dir + " is a file; name a folder");
  }
  problems.throw_if_any();
  return job;
}

void print_job(const Job& job, Context& context) {
  const Settings& settings = context.settings;
  for (const std::string& part : parts_outside_the_string(job, settings)) {
    context.console.say("# " + replace_all(part, "\n", "\n# "));
  }
  if (!job.hosts)
    return context.console.write(kOut, quote_all(gcloud_run_argv(settings, job.composition.text)) + "\n");
  for (const Route* route : choose_routes(settings, *job.hosts)) {
    Strings argv = {"ssh"};
    append(argv, route->options);
    append(argv, {route->destination, "--", job.composition.text});
    context.console.write(kOut, quote_all(argv) + "\n");
  }
}

}  // namespace tpu
