#include "config/unused.h"

#include <fmt/format.h>

#include "config/load.h"

namespace tpu {
namespace {

/// Flags that other settings can leave with nothing to do.
struct Condition {
  std::string_view names;
  bool is_idle;
  std::string_view when;
};

std::vector<Condition> conditions(const Settings& settings, const Verb& verb) {
  const bool is_run = verb.name.empty();
  const bool submits = verb.name == "submit";
  const bool shows_lines =
      is_run || submits || verb.name == "attach" || verb.name == "keep" || verb.name == "logs";
  const bool detaches = settings.detach && (submits || (is_run && settings.detach_after == Duration::zero()));
  return {
      {"spot runtime_version topology slices create_flag", is_run && !settings.create, "without --create"},
      {"settle", is_run && !settings.settles(), "without --restarts, --retries or --delete_after"},
      {"allow_missing", is_run && settings.fetch.empty(), "without --fetch"},
      {"parallel", settings.needs_keeper() && is_run, "on a kept job, which starts on all workers at once"},
      {"fallback_zone tpu_zone project use_alpha internal_ip tunnel_through_iap",
       !settings.hosts.empty() && !submits, "with --hosts"},
      {"region", settings.instance_group.empty() && !submits, "without --instance_group"},
      {"fallback_zone runtime_version slices create_flag", !settings.instance_group.empty(),
       "with --instance_group, whose template decides"},
      {"timestamps", settings.output != "lines" || detaches,
       "unless lines are shown; JSON has the time anyway"},
      {"upload_delete upload_direct upload_exclude", settings.upload.empty(), "without --upload"},
      {"accelerate_version", !settings.install_accelerate, "without --install_accelerate"},
      {"tpu_type", settings.num_tpu_hosts.has_value() && !submits, "beside --num_tpu_hosts"},
      {"log_dir", detaches, "with --detach; give it to attach"},
      {"output", detaches && settings.output != "json", "with --detach, unless it is json"},
      {"output", !shows_lines && settings.output != "json" && settings.output != "lines",
       "here, unless it is json"},
      {"grace connect_timeout persist verbose", settings.gcloud_only && !submits, "with --gcloud_only"},
      {"persist", verb.name == "doctor", "on doctor, which always connects afresh"},
      {"name", !settings.operands.empty(), "when a run is named already"},
  };
}

bool is_default(const Setting& setting, const Settings& settings) {
  return setting.values(settings) == setting.values(default_settings());
}

/// submit refuses it, as a key too, with a reason of its own.
bool is_refused_as_secret(const Setting& setting, const Verb& verb) {
  return verb.name == "submit" && setting.name == "env_file";
}

/// Keys that say how a job is to run, not where, so that their author would count on them under submit too.
void warn_of_job_keys(const Settings& settings, Problems& warnings) {
  for (const std::string& key : words("worker slices restarts retries deadline stall_timeout fail_on fetch "
                                      "on_event log_dir detach_after replace")) {
    if (!is_default(*find_setting(key), settings))
      warnings.add(settings.origin(key), key + " has no effect on submit");
  }
}

}  // namespace

Strings unused_flags(const CommandLine& line, const Settings& settings) {
  Problems warnings;
  const Verb& verb = *line.verb;
  for (const Assignment& assignment : line.layer) {
    const Setting& setting = *assignment.setting;
    if (setting.is_switch() && assignment.values == Strings{"false"}) continue;
    if (is_refused_as_secret(setting, verb)) continue;
    if (!setting.is_used_by(verb)) {
      warnings.add(
          "", fmt::format("{} has no effect on {}", setting.flag(), verb.name.empty() ? "a run" : verb.name));
      continue;
    }
    for (const Condition& condition : conditions(settings, verb)) {
      if (condition.is_idle && std::ranges::count(words(condition.names), setting.name) != 0)
        warnings.add("", fmt::format("{} has no effect {}", setting.flag(), condition.when));
    }
  }
  for (const std::string& word : words(join(settings.ssh_flag, " "))) {
    const bool asks_for_terminal = word == "-t" || word == "-tt" || contains(word, "RequestTTY");
    if (asks_for_terminal && verb.name.empty() && !settings.gcloud_only)
      warnings.add(
          "", fmt::format("--ssh_flag {} has no effect: for a terminal, use --interactive WORKER", word));
  }
  if (verb.name == "submit") warn_of_job_keys(settings, warnings);
  return warnings.messages();
}

void refuse_pod_flags(const CommandLine& line, const Settings& settings, Problems& problems) {
  for (const Assignment& assignment : line.layer) {
    const Setting& setting = *assignment.setting;
    // An exclusive one is refused for every verb, and a default may be there to undo a key.
    if (setting.is_used_by(*line.verb) || setting.has(Setting::kExclusive) || is_default(setting, settings))
      continue;
    if (is_refused_as_secret(setting, *line.verb)) continue;
    problems.add(assignment.origin,
                 "is for a pod that is reached over ssh, which a Vertex AI job is not; drop it");
  }
  if (!settings.env_file.empty()) {
    problems.add(settings.origin("env_file"),
                 "others in the project can read a job's spec and its image, so submit takes no env_file; "
                 "give what is not secret as --env NAME=VALUE");
  }
  for (const std::string key : {"peers", "peer_ssh"}) {
    if (!is_default(*find_setting(key), settings) && !settings.origin.is_flag(key))
      problems.add(settings.origin(key),
                   key + " needs ssh to the workers, which a Vertex AI job does not have");
  }
}

}  // namespace tpu
