#include "config/load.h"

#include <fmt/format.h>

#include "base/embedded.h"
#include "base/shell.h"
#include "config/accelerate_file.h"
#include "config/discovery.h"
#include "config/toml_file.h"

namespace tpu {
namespace {

/// A cloned repository must not be able to run programs on this computer, nor to do what is costly
/// merely because the user stands in its folder.
void refuse_untrusted(Layer& layer, const fs::path& path, bool is_profile, Problems& problems) {
  std::erase_if(layer, [&](const Assignment& assignment) {
    const Setting& setting = *assignment.setting;
    const bool never = setting.has(Setting::kNotDiscovered);
    if (!never && (is_profile || !setting.has(Setting::kProfileOnly))) return false;
    problems.add(
        assignment.origin,
        fmt::format(
            "a discovered file may {}; use the flag, or trust the file with --config_file {}",
            fmt::format(fmt::runtime(never ? "not set {}" : "set {} only in a [profile.NAME]"), setting.name),
            path.string()));
    return true;
  });
}

ConfigFile read_config(const fs::path& path, bool discovered, Problems& problems) {
  const std::string text = read_text(path, kConfigLimit);
  if (!discovered && trim(text).empty()) throw BadInput(path.string() + ": is empty; name a config file");
  if (is_accelerate_config(path)) return {read_accelerate_config(text, path, problems)};
  ConfigFile file;
  try {
    file = read_toml_config(text, path, problems);
  } catch (const BadInput& error) {
    if (path.extension() == ".toml") throw;
    throw BadInput(fmt::format("{}; if it is accelerate's config, end its name in .yaml", error.what()));
  }
  const bool distrusted = discovered && path.filename() == kProjectConfig;
  if (distrusted) refuse_untrusted(file.layer, path, /*is_profile=*/false, problems);
  for (auto& [name, layer] : file.profiles) {
    if (distrusted) refuse_untrusted(layer, path, /*is_profile=*/true, problems);
    Settings unused;  // A mistake in any profile is found now, not on the day it is needed.
    apply_layer(layer, unused, problems);
  }
  return file;
}

void apply_profile(const std::string& name, const std::vector<ConfigFile>& files, Settings& settings,
                   Problems& problems) {
  Strings known;
  for (const ConfigFile& file : files) {
    for (const auto& [candidate, layer] : file.profiles) {
      known.push_back(candidate);
      if (candidate == name) apply_layer(layer, settings, problems);
    }
  }
  if (std::ranges::count(known, name) != 0 || settings.incomplete) return;
  problems.add("--profile",
               fmt::format("no config file has [profile.{}]; {}", name,
                           known.empty() ? "add it to tpu-config.toml" : "there are: " + join(known, ", ")));
}

void check_combinations(const Settings& settings, Problems& problems) {
  const auto refuse = [&](const std::string& key, const std::string& why) {
    problems.add(settings.origin(key), why);
  };
  if (settings.internal_ip && settings.tunnel_through_iap) {
    refuse("internal_ip", "internal_ip and tunnel_through_iap are two ways in; turn one off with --no_NAME");
  }
  if (settings.node != "all" && settings.queued_resource.empty()) {
    refuse("node", "node picks slices of a queued resource; add --queued_resource NAME");
  }
  if (settings.peer_ssh && settings.sudo) {
    refuse("sudo", "peer_ssh connects your own user, not root; drop --sudo, and write sudo in the commands");
  }
  if (!settings.ssh_flag.empty() && !trim(settings.ssh_flag.front()).starts_with('-')) {
    refuse("ssh_flag", "ssh would take that for the host; write a flag, such as '-o NAME=VALUE'");
  }
  // gcloud makes a key that is missing, but ssh would quietly use another.
  if (!settings.hosts.empty() && !settings.ssh_key_file.empty() && !is_present(settings.ssh_key_file)) {
    refuse("ssh_key_file", settings.ssh_key_file + ": no such file; check the path");
  }
  if (settings.replace && settings.name.empty())
    refuse("replace", "replace needs a run's name; add --name NAME");
  if (settings.send_stdin || !settings.interactive.empty()) {
    const std::string key = settings.send_stdin ? "stdin" : "interactive";
    const auto reads_stdin = [](const StepRequest& step) {
      return step.kind == StepKind::file && step.value == "-";
    };
    if (settings.send_stdin && !settings.interactive.empty())
      refuse(key, "--interactive takes our stdin too; drop one");
    if (std::ranges::any_of(settings.steps, reads_stdin))
      refuse(key, "--command_file - takes our stdin too; name a file");
    if (settings.detach || settings.detach_after > Duration::zero())
      refuse(key, "a run that detaches can get no input; add --no_detach");
    if (settings.needs_keeper()) refuse(key, "a kept job runs without us, and can get no input");
    if (settings.send_stdin && settings.parallel) refuse(key, "all workers read it at once; drop --parallel");
    if (settings.send_stdin && settings.once)
      refuse(key, "--once cannot tell one input from another; use --upload");
    if (!settings.send_stdin && settings.sudo) refuse(key, "drop --sudo, and write sudo in the command");
  }
  if (!settings.hosts.empty() && settings.origin("wait") == "--wait") {
    refuse("wait", "--hosts has no TPU to wait for; use --connect_timeout");
  }
}

/// A group is in a region or in a zone. A file may well have a zone for its other pods.
void settle_group_place(Settings& settings, const Verb& verb, Problems& problems) {
  if (settings.instance_group.empty() || !verb.takes("instance_group") || !verb.takes("region")) return;
  const bool zone_is_flag = settings.origin.is_flag("tpu_zone");
  if (zone_is_flag && settings.origin.is_flag("region"))
    problems.add("--region", "an instance group is regional or zonal; drop --region or --tpu_zone");
  if (zone_is_flag) settings.region.clear();
  if (settings.region.empty() && settings.tpu_zone.empty() && problems.empty()) {
    problems.add(settings.origin("instance_group"),
                 "say where the group is: add --region REGION, or --tpu_zone ZONE for a zonal one");
  }
}

/// Config files are shared by all verbs, but some flags make no sense to another verb.
void check_verb(const CommandLine& line, Problems& problems) {
  const std::string_view verb = line.verb->name;
  for (const Assignment& assignment : line.layer) {
    const Setting& setting = *assignment.setting;
    if (!setting.has(Setting::kExclusive) || setting.is_used_by(*line.verb)) continue;
    const Verb& owner =
        *std::ranges::find_if(verbs(), [&](const Verb& other) { return setting.is_used_by(other); });
    problems.add(assignment.origin, owner.name.empty() ? fmt::format("does not go with {}; drop one", verb)
                                                       : fmt::format("is for tpu-config {}", owner.name));
  }
  if (!line.verb->takes("command") && !line.arguments.empty())
    problems.add("", fmt::format("{} takes no words after --", verb));
  // As from an unset variable, where `stop ""` must not mean "whatever is running".
  if (std::ranges::count(line.operands, "") != 0)
    problems.add(std::string(verb), "a word is empty; give " + std::string(line.verb->operands));
  if (line.operands.size() < line.verb->least_operands) {
    problems.add("", fmt::format("a word is missing: tpu-config {} {}", verb, line.verb->operands));
  }
}

Settings merge(const std::vector<fs::path>& paths, const CommandLine& line, const Settings& flags,
               Problems& problems) {
  Settings settings = default_settings();
  std::vector<ConfigFile> files;
  for (const fs::path& path : paths) {
    problems.attempt("", [&] {
      files.push_back(read_config(path, /*discovered=*/flags.config_file.empty(), problems));
      apply_layer(files.back().layer, settings, problems);
      settings.files_read.push_back(path.string());
    });
  }
  settings.incomplete = files.size() < paths.size();
  for (const std::string& name : flags.profile) apply_profile(name, files, settings, problems);
  apply_layer(line.layer, settings, problems);
  return settings;
}

bool names_pod(const Settings& settings) {
  return std::ranges::any_of(all_settings(), [&](const Setting* setting) {
    return setting->has(Setting::kTarget) && !settings.origin(setting->key()).empty();
  });
}

Settings merge_found_files(const CommandLine& line, const Settings& flags, Problems& problems) {
  if (!flags.config_file.empty()) return merge({flags.config_file}, line, flags, problems);
  std::vector<fs::path> paths = discover_files();
  const Problems before = problems;
  Settings settings = merge(paths, line, flags, problems);
  const bool needs_target = line.verb->takes("region");
  if (names_pod(settings) || settings.incomplete || !needs_target) return settings;
  std::optional<fs::path> above;
  problems.attempt("", [&] { above = find_in_parents(); });
  if (!above) return settings;
  problems = before;  // It may have the profile that was missed.
  paths.insert(std::ranges::find(paths, fs::path(kProjectConfig)), *above);
  return merge(paths, line, flags, problems);
}

/// The files' top-level keys and that profile's.
SetupProfile load_setup(const Settings& job, Problems& problems) {
  Settings wanted;
  wanted.config_file = job.config_file;
  wanted.profile = {job.setup};
  Problems found;
  Settings setup = merge({job.files_read.begin(), job.files_read.end()}, {}, wanted, found);
  // The files' own mistakes have been reported with the job.
  for (const std::string& problem : found.messages()) {
    if (problem.starts_with("--profile"))
      problems.add(job.origin("setup"), std::string(trim(cut(problem, ':').second)));
  }
  if (setup.peer_ssh && setup.sudo)
    problems.add(setup.origin("sudo"), "peer_ssh connects your own user, not root");
  if (setup.steps.empty() && !setup.install_accelerate && setup.upload.empty() && !setup.peer_ssh &&
      found.empty())
    problems.add(job.origin("setup"), "[profile." + job.setup + "] has no steps and no uploads");
  setup.once = true;
  setup.name.clear();
  setup.detach = setup.replace = false;
  setup.detach_after = {};
  return {setup, setup, setup.origin};
}

/// Secrets, and what came from the pod in the first place.
void list_never_uploaded(Settings& settings) {
  Strings paths = settings.env_file;
  if (settings.setup_profile) append(paths, settings.setup_profile->job.env_file);
  for (const std::string& value : settings.fetch) paths.push_back(split_upload(value).second);
  paths.push_back(settings.log_dir);
  for (const std::string& path : paths) {
    if (!path.empty() && path != "-")
      settings.never_upload.push_back(without_last_slash(fs::absolute(path).lexically_normal()).string());
  }
  if (settings.setup_profile) settings.setup_profile->job.never_upload = settings.never_upload;
}

}  // namespace

const Settings& default_settings() {
  static const Settings defaults = [] {
    Settings settings;
    Problems problems;
    apply_layer(read_toml_config(embedded_files().at("config/defaults.toml"), "", problems).layer, settings,
                problems);
    problems.throw_if_any();
    settings.origin.by_key.clear();
    return settings;
  }();
  return defaults;
}

Settings load_settings(const CommandLine& line, Problems& problems) {
  Settings flags = default_settings();
  apply_layer(line.layer, flags, problems);
  if (flags.help || flags.version) return flags;

  Settings settings = line.verb->takes("config_file") ? merge_found_files(line, flags, problems) : flags;
  settings.operands = line.operands;
  if (settings.steps.empty() && !settings.install_accelerate && !line.arguments.empty()) {
    settings.steps.push_back({StepKind::command, quote_all(line.arguments), "--"});
  } else {
    settings.arguments = line.arguments;
  }
  check_combinations(settings, problems);
  settle_group_place(settings, *line.verb, problems);
  if (line.verb->name == "shell") {  // It opens one worker, so that only one needs a connection.
    if (settings.worker == "all") settings.worker = "0";
    if (settings.node == "all" && !settings.queued_resource.empty()) settings.node = "0";
  }
  // A warm connection would hide what is broken.
  if (line.verb->name == "doctor") settings.persist = Duration::zero();
  check_verb(line, problems);
  if (line.verb->takes("setup") && !settings.setup.empty())
    settings.setup_profile = load_setup(settings, problems);
  if (line.verb->takes("upload")) list_never_uploaded(settings);
  settings.needs_rsync = !settings.upload.empty() || !settings.fetch.empty();
  return settings;
}

Strings beyond_gcloud(const Settings& settings) {
  Strings flags;
  for (const Setting* setting : all_settings()) {
    if (setting->has(Setting::kBeyondGcloud) &&
        setting->values(settings) != setting->values(default_settings())) {
      flags.push_back(setting->flag());
    }
  }
  return flags;
}

}  // namespace tpu
