#include <fmt/format.h>

#include "config/load.h"
#include "manual/manual.h"

namespace tpu {
namespace {

using Pairs = std::vector<std::pair<std::string, std::string>>;

constexpr std::string_view kPurpose =
    "Runs setup and jobs on every worker of a Cloud TPU pod: exactly what it shows, at most once a "
    "worker, with each worker's own outcome.";

constexpr std::string_view kRules =
    "Flags take _ or -, and --no_NAME turns off a switch that a file turned on. The steps run in the order "
    "given, and the words after -- become the last one's \"$@\". A duration is 30s, 10m, 1h30m or plain "
    "seconds.";

const Pairs kExamples = {
    {"tpu-config --tpu_name my-tpu --tpu_zone us-central2-b --command_file setup.sh", "Set up a pod."},
    {"tpu-config --command 'df -h' --output fold", "Ask every worker; the pod comes from tpu-config.toml."},
    {"tpu-config --recipe jax --debug", "See what would run."},
    {"tpu-config --upload . --env HF_TOKEN --detach --name train --command_file train.sh", "Launch a job."},
    {"tpu-config attach train --tail 20", "Look at it later."},
};

constexpr std::string_view kCommonFlags =
    "tpu_name tpu_zone command command_file recipe upload env worker name detach debug";

const Pairs kExitStatus = {
    {"0", "Succeeded on every chosen worker."},
    {"1", "Failed on a worker."},
    {"2", "Nothing ran: bad flags, config or file, a name in use, an unknown run, or a pod of another size."},
    {"3",
     "gcloud failed, there was no capacity or quota, a worker was unreachable or lost, or the output could "
     "not be written."},
    {"4", "The TPU is gone: preempted, stopped or not found."},
    {"124", "A time limit has passed: --timeout, --stall_timeout or --deadline."},
    {"130", "Interrupted or stopped."},
    {"141", "Stopped because the reader of stdout had left."},
};

struct Section {
  std::string title;
  Pairs entries;
};

/// The sentence of `help` that is addressed to `verb`, or else what stands before all such sentences.
std::string help_for(std::string_view help, const Verb& verb) {
  const Strings parts = split(replace_all(" " + std::string(help), " For ", "\n"), '\n');
  for (size_t i = 1; i < parts.size(); ++i) {
    const auto [addressed, sentence] = cut(parts[i], ':');
    if (std::ranges::count(words(addressed, " ,"), verb.name) == 0) continue;
    std::string text(trim(sentence));
    text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
    return text;
  }
  return std::string(trim(parts[0]));
}

Pairs::value_type flag_entry(const Setting& setting, std::string text) {
  const Strings value = setting.values(default_settings());
  if (!value.empty() && value[0] != "false" && value[0] != "0") text += " Default: " + value[0] + ".";
  if (setting.repeats()) text += " Repeatable.";
  return {std::string(trim(fmt::format("{} {}", setting.flag(), setting.value_name))), text};
}

std::string synopsis(const Verb& verb) {
  return std::string(trim(fmt::format("{} {}", verb.name, verb.operands)));
}

std::vector<Section> sections() {
  std::vector<Section> all = {{"Verbs"}};
  for (const Verb& verb : verbs()) {
    if (!verb.name.empty()) all[0].entries.emplace_back(synopsis(verb), verb.help);
  }
  for (const SettingGroup& group : setting_groups()) {
    Section& section = all.emplace_back(Section{std::string(group.title)});
    for (const Setting& setting : group.settings)
      section.entries.push_back(flag_entry(setting, std::string(setting.help)));
  }
  all.push_back({"Exit status", kExitStatus});
  return all;
}

/// Fills `text` to the width of a terminal, going on from `line` and indenting the lines after it.
std::string wrap(std::string line, std::string_view text, size_t indent) {
  constexpr size_t kWidth = 80;
  std::string done;
  for (const std::string& word : words(text)) {
    if (line.size() > indent && line.size() + 1 + word.size() > kWidth) {
      done += line + "\n";
      line.clear();
    }
    line.resize(line.size() > indent ? line.size() + 1 : indent, ' ');
    line += word;
  }
  return done + line + "\n";
}

std::string two_columns(const Pairs& entries, size_t indent) {
  std::string text;
  for (const auto& [term, meaning] : entries) {
    const bool fits = term.size() + 4 <= indent;
    text += fits ? wrap("  " + term, meaning, indent) : "  " + term + "\n" + wrap("", meaning, indent);
  }
  return text;
}

std::string roff(std::string_view text) {
  return "\\&" + replace_all(replace_all(replace_all(text, "\\", "\\e"), "-", "\\-"), "'", "\\(aq");
}

std::string help_section(const Section& section) {
  return fmt::format("\n{}:\n{}", section.title,
                     two_columns(section.entries, section.entries == kExitStatus ? 7 : 26));
}

std::string main_help(const Verb& run) {
  std::string text = "Usage: tpu-config [FLAGS] [-- ARGUMENTS]\n       tpu-config VERB [FLAGS]\n\n" +
                     wrap("", kPurpose, 0) + "\nExamples:\n";
  for (const auto& [command, meaning] : kExamples) text += fmt::format("  # {}\n  {}\n", meaning, command);
  Section common{"Common flags"};
  for (const std::string& name : words(kCommonFlags)) {
    const Setting& setting = *find_setting(name);
    common.entries.push_back(flag_entry(setting, help_for(setting.help, run)));
  }
  text += help_section(common) + "\n" + wrap("", kRules, 0) +
          "\nAll verbs and flags follow. tpu-config VERB --help shows only those of one verb.\n";
  for (const Section& section : sections()) text += help_section(section);
  return text;
}

std::string verb_help(const Verb& verb) {
  std::string text = fmt::format("Usage: tpu-config {} [FLAGS]{}\n\n{}", synopsis(verb),
                                 verb.takes("command") ? " [-- ARGUMENTS]" : "", wrap("", verb.help, 0));
  for (const SettingGroup& group : setting_groups()) {
    Section section{std::string(group.title)};
    for (const Setting& setting : group.settings) {
      if (setting.is_used_by(verb))
        section.entries.push_back(flag_entry(setting, help_for(setting.help, verb)));
    }
    if (!section.entries.empty()) text += help_section(section);
  }
  return text + "\ntpu-config --help has examples, the other verbs and the exit statuses.\n";
}

}  // namespace

std::string help_text(const Verb& verb) {
  return verb.name.empty() ? main_help(verb) : verb_help(verb);
}

std::string man_page() {
  std::string text = fmt::format(
      ".TH TPU-CONFIG 1\n.SH NAME\ntpu\\-config \\- run setup and jobs on every worker of a Cloud TPU pod\n"
      ".SH SYNOPSIS\n.B tpu\\-config\n[FLAGS] [\\-\\- ARGUMENTS]\n.br\n.B tpu\\-config\nVERB [FLAGS]\n"
      ".SH DESCRIPTION\n{}\n.PP\n{}\n",
      roff(kPurpose), roff(kRules));
  std::vector<Section> all = sections();
  all.push_back({"Recipes"});
  for (const std::string& name : built_in_recipes())
    all.back().entries.emplace_back(name, load_recipe(name).description);
  all.push_back({"Files",
                 {{"~/.config/tpu-config/config.toml", "Defaults; each key is a flag's name."},
                  {"./tpu-config.toml", "A project's settings and profiles, which win over those."}}});
  all.push_back({"Examples", kExamples});
  for (Section& section : all) {
    for (char& c : section.title) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    text += ".SH " + section.title + "\n";
    for (const auto& [term, meaning] : section.entries)
      text += fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff(term), roff(meaning));
  }
  return text + ".SH SEE ALSO\n.BR gcloud (1),\n.BR ssh (1)\n";
}

std::string reference_page() {
  std::string text = fmt::format(
      "# Reference\n\n<!-- Made by `tpu-config generate reference` from lib/config/table.cpp. -->\n\n{}\n\n"
      "[Settings](settings.md) tells how flags become keys in a config file.\n",
      replace_all(kRules, "\"$@\"", "`\"$@\"`"));
  for (const Section& section : sections()) {
    text += fmt::format("\n## {}\n\n| | |\n|---|---|\n", section.title);
    for (const auto& [term, meaning] : section.entries) {
      text += fmt::format("| `{}` | {} |\n", replace_all(term, "|", "\\|"), meaning);
    }
  }
  return text;
}

std::string recipe_list() {
  Pairs entries;
  for (const std::string& name : built_in_recipes())
    entries.emplace_back(name, load_recipe(name).description);
  return "Recipes, for --recipe NAME KEY=VALUE...:\n" + two_columns(entries, 15) +
         "\ntpu-config recipes NAME explains one.\n";
}

std::string recipe_help(const Recipe& recipe) {
  std::string text = wrap("", recipe.name + ": " + recipe.description, 0);
  if (!recipe.needs.empty()) text += "Runs first: " + join(recipe.needs, "; ") + "\n";
  if (recipe.needs_peers) text += "Turns on --peers.\n";
  Pairs entries;
  for (const Parameter& parameter : recipe.parameters) {
    std::string meaning = parameter.help;
    if (!meaning.empty() && !meaning.ends_with('.')) meaning += '.';
    if (!parameter.choices.empty()) meaning += " Choices: " + join(parameter.choices, ", ") + ".";
    if (!parameter.fallback) meaning += " Required.";
    if (!parameter.fallback.value_or("").empty()) meaning += " Default: " + *parameter.fallback;
    entries.emplace_back(parameter.name, meaning);
  }
  if (!entries.empty()) text += "\nParameters:\n" + two_columns(entries, 18);
  return text + "\nAdd --debug to a run to see its script.\n";
}

}  // namespace tpu
