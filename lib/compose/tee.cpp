#include "compose/tee.h"

#include <fmt/format.h>

#include <map>

#include "base/files.h"
#include "compose/pipelines.h"

namespace tpu {
namespace {

std::string program_name(std::string word) {
  std::erase_if(word, [](char c) { return c == '"' || c == '\'' || c == '\\'; });
  return fs::path(word).filename().string();
}

bool runs_tee(const Strings& command) {
  static const Strings kLaunchers = words("sudo env command exec nice nohup stdbuf busybox");
  for (size_t i = 0; i < command.size(); ++i) {
    const std::string& word = command[i];
    if (word == "-u" || word == "-g" || word == "-o") {
      ++i;  // Its value.
    } else if (!word.starts_with('-') && !contains(word, "=") && !parse_number(word) &&
               std::ranges::count(kLaunchers, program_name(word)) == 0) {
      return program_name(word) == "tee";
    }
  }
  return false;
}

/// Other shells have no PIPESTATUS.
bool is_bash(const Step& step) {
  if (step.kind != Step::Kind::script) return true;
  return std::ranges::any_of(words(step.text.substr(2, step.text.find('\n') - 2)),
                             [](const std::string& word) { return program_name(word) == "bash"; });
}

/// Whether the command that follows looks at the statuses, which ours would replace.
bool is_checked_by_user(std::string_view rest) {
  for (bool is_same_line = true; !rest.empty(); is_same_line = false) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (trim(line).empty() || trim(line).starts_with('#')) continue;
    if (contains(line, "PIPESTATUS")) return true;
    if (!is_same_line) break;
  }
  return false;
}

/// Arithmetic for the pipeline's own status, or else that of the nearest failure in front of the tee.
/// Status 141 means that the reader had had enough, so neither it nor what it caused further left counts.
std::string status_expression(size_t tee, size_t commands) {
  std::string text = "$? ? $? : ";
  if (tee + 1 < commands) text += fmt::format("PIPESTATUS[{}] == 141 ? 0 : ", tee);
  for (size_t i = tee; i-- > 0;) {
    if (i + 1 < tee) text += fmt::format("PIPESTATUS[{}] == 141 ? 0 : ", i);
    text += fmt::format(fmt::runtime(i > 0 ? "PIPESTATUS[{0}] ? PIPESTATUS[{0}] : " : "PIPESTATUS[{0}]"), i);
  }
  return text;
}

}  // namespace

std::string with_tee_checked(const Step& step) {
  const std::string_view text = step.text;
  if (!contains(text, "tee") || !is_bash(step)) return step.text;
  // In the background the braces become the process that $! names: right for wait, but not for kill.
  const bool awaits_background = contains(text, "wait") && !contains(text, "kill");
  std::multimap<size_t, std::string> insertions;
  for (const Pipeline& pipeline : find_pipelines(text)) {
    size_t tee = pipeline.commands.size() - 1;
    while (tee > 0 && !runs_tee(pipeline.commands[tee])) --tee;
    if (tee == 0 || (pipeline.in_background && !awaits_background)) continue;
    if (is_checked_by_user(text.substr(pipeline.end))) continue;
    // It needs no function of ours, so that it also works in a script that starts itself again under sudo.
    const bool touches_keyword = pipeline.begin > 0 && made_of(text.substr(pipeline.begin - 1, 1), "!{");
    insertions.emplace(pipeline.begin, touches_keyword ? " { " : "{ ");
    insertions.emplace(pipeline.end,
                       fmt::format("; (exit $(({}))); }}", status_expression(tee, pipeline.commands.size())));
  }
  std::string checked;
  size_t copied = 0;
  for (const auto& [place, insertion] : insertions) {
    checked.append(text.substr(copied, place - copied)).append(insertion);
    copied = place;
  }
  return checked.append(text.substr(copied));
}

}  // namespace tpu
