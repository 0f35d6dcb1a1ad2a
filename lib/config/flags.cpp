#include "config/flags.h"

#include <fmt/format.h>

#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>

#include "base/shell.h"

namespace tpu {
namespace {

namespace po = boost::program_options;

/// A flag with the words up to the next one. The words before the first flag have an empty name.
struct Mention {
  std::string name;
  Strings values;
  bool joined = false;  ///< Its first value came after "=".
};

/// ProgramOptions finds the flags and keeps their order. No option is registered with it, as it
/// would stop at the first mistake and take "--tpu_zone --debug" for a zone.
std::vector<Mention> find_mentions(Strings argv) {
  for (std::string& word : argv) {
    if (word.starts_with("--") && word.find('=') == word.size() - 1) word += ' ';  // It throws on "--name=".
  }
  namespace style = po::command_line_style;
  const po::options_description none;
  const po::parsed_options parsed = po::command_line_parser(argv)
                                        .options(none)
                                        .style(style::allow_long | style::long_allow_adjacent)
                                        .allow_unregistered()
                                        .run();
  std::vector<Mention> mentions(1);
  for (const po::option& option : parsed.options) {
    // It takes "--=x" for the plain word "x".
    const bool is_flag = option.original_tokens.front().starts_with("--");
    if (is_flag) mentions.push_back({option.string_key, {}, !option.value.empty()});
    append(mentions.back().values, option.value);
  }
  return mentions;
}

/// What to say to a verb of some other tool; empty if it is none.
std::string our_word_for(const std::string& word) {
  const std::vector<std::pair<std::string_view, std::string_view>> habits = {
      {"kill cancel abort terminate", "stop"},
      {"ssh login connect", "shell"},
      {"top htop watch info", "status"},
      {"ps ls jobs queue history", "runs"},
      {"log tail cat grep", "logs"},
      {"scp cp get pull download", "fetch"},
      {"dump stack py-spy", "stacks"},
      {"check health", "doctor"},
      {"rm destroy down", "delete"},
      {"up provision", "create"},
      {"wait follow", "attach"},
      {"ssh_config config-ssh", "ssh-config"},
  };
  for (const auto& [theirs, ours] : habits) {
    if (std::ranges::count(words(theirs), word) != 0)
      return fmt::format("our verb for that is: tpu-config {}", ours);
  }
  if (std::ranges::count(words("run launch start"), word) != 0)
    return "a run needs no verb: tpu-config -- df -h";
  return word == "help" ? "use --help" : "";
}

class FlagReader {
 public:
  FlagReader(CommandLine& line, Problems& problems) : line_(line), problems_(problems) {}

  void read(const Mention& mention) {
    std::string name = replace_all(mention.name, "-", "_");
    if (name.empty() && !mention.joined) return take_operands(mention, 0);
    const bool negated = name.starts_with("no_");
    if (negated) name.erase(0, 3);
    if (negated && name == "steps")
      return turn_off({find_setting("recipe"), find_setting("command"), find_setting("command_file")},
                      mention);
    const Setting* setting = find_setting(name == "dry_run" ? "debug" : name);
    if (setting != nullptr && negated && !setting->is_switch() && !setting->has(Setting::kFlagOnly))
      return turn_off({setting}, mention);
    if (setting == nullptr || (setting->is_step() && setting->name != name) ||
        (negated && !setting->is_switch())) {
      return refuse_flag("--" + mention.name);
    }
    if (setting->is_switch()) {
      if (mention.joined)
        problems_.add(setting->flag(), fmt::format("takes no value; --no_{} turns it off", name));
      line_.layer.push_back({setting, {negated ? "false" : "true"}, "--" + mention.name});
      return take_operands(mention, mention.joined ? 1 : 0);
    }
    if (mention.values.empty()) {
      return problems_.add(setting->flag(),
                           fmt::format("needs a value: {}{}{}", setting->flag(),
                                       setting->value_name == "FLAG" ? "=" : " ", setting->value_name));
    }
    problems_.attempt(setting->flag(), [&] { assign(*setting, mention); });
  }

 private:
  void turn_off(const std::vector<const Setting*>& settings, const Mention& mention) {
    const std::string flag = "--" + mention.name;
    if (mention.joined) problems_.add(flag, "takes no value");
    for (const Setting* setting : settings) line_.layer.push_back({setting, {}, flag, /*is_off=*/true});
    take_operands(mention, mention.joined ? 1 : 0);
  }

  void assign(const Setting& setting, const Mention& mention) {
    Strings values = mention.values;
    if (setting.name == "recipe") {
      // One word is read as in a config file: --recipe 'easydel source=github'.
      if (values.size() > 1) values = {join_quoted(values)};
    } else if (setting.name != "command") {
      values.resize(1);
      take_operands(mention, 1);
    }
    for (std::string& value : values) value = rebase(setting, value, "");
    line_.layer.push_back({&setting, values, setting.flag()});
  }

  void take_operands(const Mention& mention, size_t first) {
    for (size_t i = first; i < mention.values.size(); ++i) {
      const std::string& word = mention.values[i];
      if (word == "-h") {
        line_.layer.push_back({find_setting("help"), {"true"}, "--help"});
      } else if (mention.name == "env" && line_.operands.size() >= line_.verb->most_operands) {
        problems_.add("--env", "a stray word follows it; write --env NAME=VALUE, once a variable");
      } else if (word.size() > 1 && word.starts_with('-')) {
        refuse_flag(word);
      } else if (line_.operands.size() < line_.verb->most_operands) {
        line_.operands.push_back(word);
      } else {
        refuse_word(word, mention);
      }
    }
  }

  void refuse_flag(const std::string& flag) {
    Strings known = {"--dry_run"};
    for (const Setting* setting : all_settings()) known.push_back(setting->flag());
    const std::string hint = suggestion(flag, known);
    problems_.add("", fmt::format("unknown flag \"{}\"{}", flag, hint.empty() ? "; see --help_all" : hint));
  }

  void refuse_word(const std::string& word, const Mention& after) {
    Strings names;
    for (const Verb& verb : verbs()) {
      if (!verb.name.empty()) names.emplace_back(verb.name);
    }
    // NAME=VALUE may be a secret that lost its --env.
    const std::string shown = contains(word, "=") ? cut(word, '=').first + "=..." : word;
    std::string hint = after.name.empty() ? suggestion(word, names) : "";
    if (std::ranges::count(names, word) != 0) hint = "; a verb must be the first word";
    if (line_.verb->name == "exec") hint = "; put the command after --";
    if (hint.empty()) hint = "; quote a value that has spaces, and put a script's arguments after --";
    problems_.add("", fmt::format("stray word \"{}\"{}", shown, hint));
  }

  CommandLine& line_;
  Problems& problems_;
};

}  // namespace

CommandLine parse_command_line(Strings argv, Problems& problems) {
  CommandLine line{&verbs().front()};
  const auto verb = std::ranges::find(verbs(), argv.empty() ? "" : argv.front(), &Verb::name);
  if (verb != verbs().end() && !verb->name.empty()) {
    line.verb = &*verb;
    argv.erase(argv.begin());
  }
  if (const std::string ours = argv.empty() || !line.verb->name.empty() ? "" : our_word_for(argv.front());
      !ours.empty())
    throw BadInput(fmt::format("there is no verb \"{}\"; {}", argv.front(), ours));
  if (const auto dashes = std::ranges::find(argv, "--"); dashes != argv.end()) {
    line.arguments.assign(dashes + 1, argv.end());
    argv.erase(dashes, argv.end());
  }
  FlagReader reader(line, problems);
  for (const Mention& mention : find_mentions(std::move(argv))) reader.read(mention);
  return line;
}

}  // namespace tpu
