#include "report/summary.h"

#include <fmt/format.h>

#include <map>

#include "base/grouping.h"
#include "compose/syntax.h"

namespace tpu {
namespace {

/// The step that a worker ended in. A string of simple commands reports the command, not a label.
const Step* step_of(const Result& result, const SummaryContext& context) {
  if (context.composition == nullptr) return nullptr;
  const std::vector<Step>& steps = context.composition->steps;
  auto step = std::ranges::find(steps, result.step, &Step::label);
  if (step == steps.end()) {
    step = std::ranges::find_if(steps, [&](const Step& s) { return words(s.text) == words(result.step); });
  }
  return step == steps.end() ? nullptr : &*step;
}

/// Bash names only the last command of a pipeline, and none where a step just ends non-zero, so the
/// step's own text fills in.
std::string place_of(const Result& result, const LastWords& last_words, const Step* step) {
  std::string place = last_words.failure_place(*result.exit_code()).value_or(result.step);
  if (step == nullptr || !place.starts_with(step->label)) return place;
  const Strings lines = split(step->text, '\n');
  const auto shown = [](std::string_view line) { return std::string(clip(trim(line), 200)); };
  if (place == step->label)
    return step->kind == Step::Kind::command ? place + ": " + shown(cut(trim(step->text), '\n').first)
                                             : place;
  const auto number = parse_number(cut(place.substr(step->label.size() + 1), ':').first).value_or(0);
  if (number < 1 || number > lines.size() || !contains(replace_all(lines[number - 1], "||", ""), "|"))
    return place;
  return fmt::format("{}:{}: {}", step->label, number, shown(lines[number - 1]));
}

std::string describe(const Result& result, const LastWords& last_words, const SummaryContext& context) {
  std::string text = outcome_name(result);
  if (result.exit_code()) {
    const std::string place = place_of(result, last_words, step_of(result, context));
    if (!place.empty()) text += " at " + place;
  } else if (result.was_kept_from_starting(NotStarted::Cause::stopped)) {
    text += " before it started";
  }
  if (!result.trouble.cause.empty()) text += ": " + result.trouble.cause;
  if (result.may_be_running()) {
    text +=
        result.status() == Status::lost ? "; it may still be running" : "; its end could not be confirmed";
  }
  return text;
}

/// A refusal that names some other absolute path, or a key, is not the start folder's doing.
bool blames_start_folder(const std::string& line) {
  if (!contains(line, "Permission denied") && !contains(line, "Read-only file system")) return false;
  return !contains(line, "(publickey") &&
         std::ranges::none_of(words(line, " '\"\xE2\x80\x98"), [](const std::string& word) {
           return word.starts_with('/') && !word.starts_with(kAccelerateFolder) &&
                  !word.starts_with("/dev/fd/");
         });
}

/// Whether it was our rule that ended the run, and not the step's own `exit` or `set -e`.
bool could_keep_going(const Result& result, const LastWords& last_words, const SummaryContext& context) {
  const Step* step = step_of(result, context);
  if (step == nullptr || context.keep_going || contains(step->text, "set -e")) return false;
  if (step->kind != Step::Kind::command && step->kind != Step::Kind::list) return false;
  const bool more_follows = step != &context.composition->steps.back() || contains(trim(step->text), "\n");
  return more_follows && (is_simple_command(step->text) || last_words.failure_place(*result.exit_code()));
}

std::string remedy_for(const Result& result, const LastWords& last_words, const SummaryContext& context) {
  if (result.may_be_running() && !context.run.empty()) {
    return fmt::format("when it answers again, use tpu-config attach {0} or tpu-config stop {0}",
                       context.run);
  }
  if (!result.exit_code() || context.composition == nullptr) return result.trouble.remedy;
  const std::string said = join(last_words.lines(), "\n");
  const Step* step = step_of(result, context);
  if (step != nullptr && step->label == "--install_accelerate" && contains(said, "externally")) {
    return "this system's pip installs only into a virtual environment; use --recipe accelerate";
  }
  if (context.composition->folder == kAccelerateFolder &&
      std::ranges::any_of(last_words.lines(), blames_start_folder)) {
    return fmt::format("it started in {}, which only root can write; to start in the home, add: --workdir .",
                       kAccelerateFolder);
  }
  if (could_keep_going(result, last_words, context)) {
    return "the run stops at the first failure; to go on past it, add: --keep_going";
  }
  return "";
}

std::string skipped_steps(const Result& result, const SummaryContext& context) {
  if (result.status() != Status::ok || context.composition == nullptr) return "";
  const std::vector<Step>& steps = context.composition->steps;
  const auto step = std::ranges::find(steps, result.step, &Step::label);
  if (step == steps.end() || step + 1 == steps.end()) return "";
  Strings labels;
  for (auto later = step + 1; later != steps.end(); ++later) labels.push_back(later->label);
  return fmt::format("{} ended the run with exit 0, which skipped: {}", step->label, join(labels, ", "));
}

std::string lack_of_output(const Result& result, const SummaryContext& context) {
  switch (result.output) {
    case Output::still_coming:
      return "something that it started is still writing; for the rest: tpu-config attach " + context.run;
    case Output::whole_but_not_logged:
      return "its log there is incomplete (a full disk?); all output was shown here";
    case Output::log_cut:
      return "its log is incomplete (a full disk or a restart?), and some output is missing";
    case Output::end_not_fetched:
      return result.is<Exited>() ? "the end of its output could not be fetched" : "";
    case Output::whole:
      break;
  }
  return "";
}

Strings labelled(const Grouping<std::string>& texts) {
  Strings lines;
  for (const auto& [text, workers] : texts.groups()) lines.push_back(label_of(workers) + " " + text);
  return lines;
}

std::string headline(const PodResult& pod, size_t troubled) {
  std::string_view verb = "failed";
  if (pod.any(Status::timed_out)) verb = "timed out";
  if (pod.any(Status::stopped) && !pod.any(Status::failed) && !pod.any(Status::timed_out)) verb = "stopped";
  return fmt::format("{} on {} of {} after {}", verb, troubled, counted(pod.workers.size(), "worker"),
                     format_elapsed(pod.elapsed));
}

}  // namespace

std::string outcome_name(const Result& result) {
  if (result.is<Skipped>()) return "skipped";
  if (result.status() == Status::failed && result.exit_code())
    return fmt::format("exit {}", *result.exit_code());
  return replace_all(name_of(result.status()), "_", " ");
}

Strings remarks(const PodResult& pod, const SummaryContext& context) {
  Grouping<std::string> notes;
  for (const Result& result : pod.workers) {
    if (result.is<Skipped>())
      notes.add("skipped: --once found that this has already succeeded there", result.id);
    if (const std::string skipped = skipped_steps(result, context); !skipped.empty())
      notes.add(skipped, result.id);
    if (const std::string lack = lack_of_output(result, context); !lack.empty()) notes.add(lack, result.id);
  }
  return labelled(notes);
}

Strings transfer_summary(const PodResult& pod, std::string_view verb) {
  Grouping<std::string> amounts;
  for (const Result& result : pod.workers) {
    if (result.is<NotStarted>()) continue;
    amounts.add(fmt::format("{} {}, {}", verb, counted(result.transferred.files, "changed file"),
                            format_bytes(result.transferred.bytes)),
                result.id);
    if (const size_t links = result.transferred.links_left_out) {
      amounts.add(fmt::format("left out {} to something outside the copy", counted(links, "link")),
                  result.id);
    }
  }
  return labelled(amounts);
}

Strings failure_summary(const PodResult& pod, const std::vector<LastWords>& last_words,
                        const SummaryContext& context) {
  Grouping<std::string> outcomes;
  Grouping<std::string> remedies;
  std::map<int, Strings> said;
  Workers troubled;
  for (size_t i = 0; i < pod.workers.size(); ++i) {
    const Result& result = pod.workers[i];
    if (result.status() == Status::ok) continue;
    troubled.push_back(result.id);
    outcomes.add(describe(result, last_words[i], context), result.id);
    if (result.status() != Status::stopped) said[result.id.rank] = last_words[i].lines();
    if (const std::string remedy = remedy_for(result, last_words[i], context); !remedy.empty())
      remedies.add(remedy, result.id);
  }
  if (troubled.empty()) return {};

  Strings lines = {headline(pod, troubled.size())};
  for (const auto& group : outcomes.groups()) {
    const std::string label = label_of(group.workers);
    lines.push_back(fmt::format("  {} {}", label, group.key));
    // Equal last lines are shown once, and only the first few kinds, so that it fits a screen.
    constexpr size_t kMostKinds = 3;
    Grouping<Strings> endings;
    for (const WorkerId& id : group.workers) endings.add(said[id.rank], id);
    const std::string indent(std::min<size_t>(label.size(), 12) + 3, ' ');
    for (size_t kind = 0; kind < std::min(endings.groups().size(), kMostKinds); ++kind) {
      const auto& ending = endings.groups()[kind];
      const std::string whose = endings.groups().size() > 1 ? label_of(ending.workers) + " " : "";
      for (const std::string& line : ending.key) lines.push_back(fmt::format("{}{}{}", indent, whose, line));
    }
  }
  if (context.tpu_is_gone) return lines;
  for (const auto& [remedy, workers] : remedies.groups()) {
    lines.push_back((workers.size() < troubled.size() ? label_of(workers) + " " : "") + remedy);
  }
  if (context.offer_retry) {
    for (const std::string& flags : flags_to_pick(troubled))
      lines.push_back("to run it on those again, add: " + flags);
  }
  return lines;
}

}  // namespace tpu
