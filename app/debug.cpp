#include "debug.h"

#include <fmt/format.h>

#include "base/shell.h"
#include "config/load.h"
#include "exit_status.h"
#include "tpus.h"

namespace tpu {
namespace {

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
Strings unprinted_parts(const Plan& plan, const RunRequest& request) {
  const auto settings = request.as<Settings>();
  Strings parts = files_and_variables(plan);
  if (plan.needs_peers && !request.peers) parts.emplace_back("--peers");
  const Strings beyond = beyond_gcloud(settings);
  const Strings shown_already =
      words("--upload --env --env_file --worker --node --hosts --queued_resource --instance_group");
  for (const Setting* setting : all_settings()) {
    const bool in_use =
        std::ranges::count(beyond, setting->flag()) != 0 || (setting->name == "replace" && request.replace);
    if (!in_use || std::ranges::count(shown_already, setting->flag()) != 0) continue;
    const std::string value = setting->is_switch() ? "" : " " + quote_all(setting->values(settings));
    parts.push_back(fmt::format("{}{}: {}", setting->flag(), value, setting->help));
  }
  return parts;
}

}  // namespace

int print_plan(Context& context, const RunRequest& request, const Plan& plan,
               const std::optional<Plan>& setup) {
  Provider& provider = context.site().provider;
  const auto print_commands = [&](const Plan& steps) {
    for (const Strings& argv : provider.plain_commands(steps.composition.text))
      context.console.write(kOut, quote_all(argv) + "\n");
  };
  for (const std::string& part : setup ? files_and_variables(*setup) : Strings())
    context.console.say("# setup: " + replace_all(part, "\n", "\n# "));
  for (const std::string& part : unprinted_parts(plan, request))
    context.console.say("# " + replace_all(part, "\n", "\n# "));
  if (request.create) print_creation(context, *provider.lifecycle());
  if (setup) print_commands(*setup);
  print_commands(plan);
  if (request.delete_after.empty()) return kSuccess;
  context.console.write(kOut, "# when the job is over:\n");
  print_deletion(context, *provider.lifecycle());
  return kSuccess;
}

}  // namespace tpu
