#include "report/summary.h"

#include <fmt/format.h>

#include <map>

#include "base/grouping.h"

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

std::string describe(const Result& result, const LastWords& last_words, const SummaryContext& context) {
  std::string text = outcome_name(result);
  if (result.exit_code) {
    const std::string place = last_words.failure_place(*result.exit_code).value_or(result.step);
    if (!place.empty()) text += " at " + place;
    const Step* step = step_of(result, context);
    if (step != nullptr && step->kind == Step::Kind::command && place == step->label) {
      text.append(": ").append(clip(cut(trim(step->text), '\n').first, 200));
    }
  } else if (!result.started && (result.status == Status::stopped || result.status == Status::timed_out)) {
    text += " before it started";
  }
  if (!result.trouble.cause.empty()) text += ": " + result.trouble.cause;
  if (!result.confirmed)
    text += result.status == Status::lost ? "; it may still be running" : "; its end could not be confirmed";
  return text;
}

std::string remedy_for(const Result& result, const LastWords& last_words, const SummaryContext& context) {
  if (!result.confirmed && !context.run.empty()) {
    return fmt::format("when it answers again, use tpu-config attach {0} or tpu-config stop {0}",
                       context.run);
  }
  if (!result.exit_code || context.composition == nullptr) return result.trouble.remedy;
  const std::string said = join(last_words.lines(), "\n");
  const Step* step = step_of(result, context);
  if (step != nullptr && step->label == "--install_accelerate" && contains(said, "externally")) {
    return "this system's pip installs only into a virtual environment; use --recipe accelerate";
  }
  if (context.composition->folder == kAccelerateFolder &&
      (contains(said, "Permission denied") || contains(said, "Read-only file system"))) {
    return fmt::format("it started in {}, which only root can write; to start in the home, add: --workdir .",
                       kAccelerateFolder);
  }
  const bool is_list =
      step != nullptr && (step->kind == Step::Kind::command || step->kind == Step::Kind::list);
  if (is_list && !context.keep_going &&
      (step != &context.composition->steps.back() || contains(trim(step->text), "\n"))) {
    return "the run stops at the first failure; to go on past it, add: --keep_going";
  }
  return "";
}

std::string skipped_steps(const Result& result, const SummaryContext& context) {
  if (result.status != Status::ok || context.composition == nullptr) return "";
  const std::vector<Step>& steps = context.composition->steps;
  const auto step = std::ranges::find(steps, result.step, &Step::label);
  if (step == steps.end() || step + 1 == steps.end()) return "";
  Strings labels;
  for (auto later = step + 1; later != steps.end(); ++later) labels.push_back(later->label);
  return fmt::format("{} ended the run with exit 0, which skipped: {}", step->label, join(labels, ", "));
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
  if (result.skipped) return "skipped";
  if (result.status == Status::failed && result.exit_code) return fmt::format("exit {}", *result.exit_code);
  return replace_all(name_of(result.status), "_", " ");
}

Strings remarks(const PodResult& pod, const SummaryContext& context) {
  Grouping<std::string> notes;
  for (const Result& result : pod.workers) {
    if (result.skipped) notes.add("skipped: --once found that this has already succeeded there", result.id);
    if (const std::string skipped = skipped_steps(result, context); !skipped.empty())
      notes.add(skipped, result.id);
    if (!result.log_complete) {
      notes.add(result.output_complete
                    ? "its disk filled, so its log there is incomplete; all output was shown here"
                    : "its disk filled, so its log is incomplete and some output is missing",
                result.id);
    } else if (!result.output_complete && result.exit_code) {
      notes.add("the end of its output could not be fetched", result.id);
    }
  }
  return labelled(notes);
}

Strings transfer_summary(const PodResult& pod, std::string_view verb) {
  Grouping<std::string> amounts;
  for (const Result& result : pod.workers) {
    if (!result.started) continue;
    amounts.add(fmt::format("{} {}, {}", verb, counted(result.moved.files, "changed file"),
                            format_bytes(result.moved.bytes)),
                result.id);
    if (const size_t links = result.moved.links_left_out) {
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
  std::vector<WorkerId> troubled;
  for (size_t i = 0; i < pod.workers.size(); ++i) {
    const Result& result = pod.workers[i];
    if (result.status == Status::ok) continue;
    troubled.push_back(result.id);
    outcomes.add(describe(result, last_words[i], context), result.id);
    if (result.status != Status::stopped) said[result.id.rank] = last_words[i].lines();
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
