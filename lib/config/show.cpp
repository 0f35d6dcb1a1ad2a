#include "config/show.h"

#include <fmt/format.h>

#include <sstream>

#include "config/layer.h"
#include "config/toml_document.h"

namespace tpu {
namespace {

std::string toml_string(const std::string& text) {
  std::ostringstream out;
  out << toml::toml_formatter(toml::value<std::string>(text), toml::format_flags::allow_unicode_strings);
  return out.str();
}

std::string toml_value(const Setting& setting, const std::string& value) {
  const bool bare =
      setting.is_switch() || std::holds_alternative<std::optional<int> Settings::*>(setting.field);
  return bare && value != "unlimited" ? value : toml_string(rebase(setting, value, fs::current_path()));
}

std::string comment(const std::string& origin) {
  return "  # " + (origin.empty() ? "default" : replace_all(origin, "\n", " "));
}

std::string show_setting(const Setting& setting, const Settings& settings) {
  Strings values = setting.values(settings);
  if (values.empty()) return "";
  std::string origin = settings.origin(setting.key());
  for (std::string& value : values) {
    const std::string name = cut(value, '=').first;
    if (setting.name == "env" && value != name && settings.variable_origins.at(name).starts_with("--")) {
      value = name;
      origin += fmt::format("; the value of {} is left out, so export it", name);
    }
    value = toml_value(setting, value);
  }
  const bool list = setting.repeats() && (setting.name != "command_file" || values.size() > 1);
  return fmt::format("{} = {}{}\n", setting.key(), list ? "[" + join(values, ", ") + "]" : values[0],
                     comment(origin));
}

std::string show_ordered_steps(const Settings& settings) {
  std::string text = "steps = [\n";
  for (const StepRequest& step : settings.steps) {
    const Setting& setting = **std::ranges::find(all_settings(), Setting::Field(step.kind), &Setting::field);
    text += fmt::format("  {{ {} = {} }},{}\n", setting.name, toml_value(setting, step.value),
                        comment(step.origin));
  }
  return text + "]\n";
}

}  // namespace

std::string show_config(const Settings& settings) {
  const bool usual_order = std::ranges::is_sorted(settings.steps, {}, &StepRequest::kind);
  Strings sections;
  for (const SettingGroup& group : setting_groups()) {
    std::string section;
    for (const Setting& setting : group.settings) {
      if (setting.has(Setting::kFlagOnly) || setting.name == "debug") continue;
      if (usual_order || !setting.is_step()) {
        section += show_setting(setting, settings);
      } else if (section.empty()) {
        section = show_ordered_steps(settings);
      }
    }
    if (!section.empty()) sections.push_back(fmt::format("# {}\n{}", group.title, section));
  }
  if (!settings.arguments.empty())
    sections.emplace_back("# The words after -- are not settings; give them again.\n");
  return join(sections, "\n");
}

}  // namespace tpu
