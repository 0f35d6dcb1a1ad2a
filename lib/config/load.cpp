#include "config/load.h"

#include <fmt/format.h>

#include "base/embedded.h"
#include "config/accelerate_file.h"
#include "config/toml_file.h"

namespace tpu {
namespace {

const fs::path kProjectConfig = "tpu-config.toml";

std::vector<fs::path> discover_files() {
  std::vector<fs::path> paths = {
      accelerate_default_config(),
      folder_from("XDG_CONFIG_HOME", home_folder() / ".config") / "tpu-config/config.toml",
      kProjectConfig,
  };
  std::erase_if(paths, [](const fs::path& path) { return !is_present(path); });
  return paths;
}

/// A cloned repository must not be able to run programs on this computer.
void refuse_local_programs(Layer& layer, Problems& problems) {
  std::erase_if(layer, [&](const Assignment& assignment) {
    if (!assignment.setting->has(Setting::kRunsLocally)) return false;
    problems.add(
        assignment.origin,
        fmt::format("a discovered file may not set {}; use the flag, or trust the file with --config_file {}",
                    assignment.setting->name, kProjectConfig.string()));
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
  const bool distrusted = discovered && path == kProjectConfig;
  if (distrusted) refuse_local_programs(file.layer, problems);
  for (auto& [name, layer] : file.profiles) {
    if (distrusted) refuse_local_programs(layer, problems);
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
  if (!settings.hosts.empty() && settings.origin("wait") == "--wait") {
    refuse("wait", "--hosts has no TPU to wait for; use --connect_timeout");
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
  if (!verb.empty() && !line.arguments.empty())
    problems.add("", fmt::format("{} takes no words after --", verb));
  // As from an unset variable, where `stop ""` must not mean "whatever is running".
  if (std::ranges::count(line.operands, "") != 0)
    problems.add(std::string(verb), "a word is empty; give " + std::string(line.verb->operands));
  if (line.operands.size() < line.verb->least_operands) {
    problems.add("", fmt::format("a word is missing: tpu-config {} {}", verb, line.verb->operands));
  }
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

  Settings settings = default_settings();
  const bool discovered = flags.config_file.empty();
  std::vector<ConfigFile> files;
  const std::vector<fs::path> paths =
      discovered ? discover_files() : std::vector<fs::path>{flags.config_file};
  for (const fs::path& path : paths) {
    problems.attempt("", [&] {
      files.push_back(read_config(path, discovered, problems));
      apply_layer(files.back().layer, settings, problems);
      settings.files_read.push_back(path.string());
    });
  }
  settings.incomplete = files.size() < paths.size();
  for (const std::string& name : flags.profile) apply_profile(name, files, settings, problems);
  apply_layer(line.layer, settings, problems);
  settings.operands = line.operands;
  settings.arguments = line.arguments;
  check_combinations(settings, problems);
  if (line.verb->name == "shell") {  // It opens one worker, so that only one needs a connection.
    if (settings.worker == "all") settings.worker = "0";
    if (settings.node == "all" && !settings.queued_resource.empty()) settings.node = "0";
  }
  // A warm connection would hide what is broken.
  if (line.verb->name == "doctor") settings.persist = Duration::zero();
  check_verb(line, problems);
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
