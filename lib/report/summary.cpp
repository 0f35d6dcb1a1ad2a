#include "report/summary.h"

#include <fmt/format.h>

#include <map>

#include "base/grouping.h"
#include "report/remedies.h"

namespace tpu {
namespace {

std::string describe(const Result& result, const LastWords& last_words, const SummaryContext& context) {
  std::string text = outcome_name(result);
  if (result.exit_code()) {
    const std::string place = place_of(result, last_words, context);
    if (!place.empty()) text += " at " + place;
  } else if (result.was_kept_from_starting(NotStarted::Cause::stopped)) {
    text += " before it started";
  }
  if (result.needed_kill()) text += ", with KILL after the grace";
  if (!result.trouble.cause.empty()) text += ": " + result.trouble.cause;
  if (result.may_be_running()) {
    text +=
        result.status() == Status::lost ? "; it may still be running" : "; its end could not be confirmed";
  }
  return text;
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
      return "its log is incomplete (a full disk, a restart or its size), and some output is missing";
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

/// The worker that the trouble began with. One that has raised can wait for minutes before it exits, and
/// meanwhile the others fail, so a traceback counts from when it was printed.
std::optional<size_t> first_to_fail(const PodResult& pod, const std::vector<LastWords>& last_words) {
  if (!pod.any(Status::failed) && !pod.any(Status::timed_out)) return std::nullopt;
  std::optional<std::pair<UnixMs, size_t>> first;
  for (size_t i = 0; i < pod.workers.size(); ++i) {
    const Result& result = pod.workers[i];
    const bool has_failed = result.status() == Status::failed || result.status() == Status::timed_out;
    const UnixMs raised = result.status() == Status::ok ? 0 : last_words[i].traceback().time();
    for (const UnixMs time : {raised, has_failed ? result.ended_at : 0}) {
      if (time != 0 && (!first || time < first->first)) first = {time, i};
    }
  }
  return first ? std::optional(first->second) : std::nullopt;
}

/// Equal last lines are shown once, and only the first few kinds, so that it fits a screen.
void add_group(const Grouping<std::string>::Group& group, std::map<int, Strings>& said, Strings& lines) {
  constexpr size_t kMostKinds = 3;
  const std::string label = label_of(group.workers);
  lines.push_back(fmt::format("  {} {}", label, group.key));
  Grouping<Strings> endings;
  for (const WorkerId& id : group.workers) endings.add(said[id.rank], id);
  const std::string indent(std::min<size_t>(label.size(), 12) + 3, ' ');
  for (size_t kind = 0; kind < std::min(endings.groups().size(), kMostKinds); ++kind) {
    const auto& ending = endings.groups()[kind];
    const std::string whose = endings.groups().size() > 1 ? label_of(ending.workers) + " " : "";
    for (const std::string& line : ending.key) lines.push_back(fmt::format("{}{}{}", indent, whose, line));
  }
}

std::string headline(const PodResult& pod, size_t troubled) {
  std::string_view verb = "failed";
  if (pod.any(Status::timed_out)) verb = "timed out";
  if (pod.any(Status::stopped) && !pod.any(Status::failed) && !pod.any(Status::timed_out)) verb = "stopped";
  return fmt::format("{} on {} of {} after {}", verb, troubled, counted(pod.workers.size(), "worker"),
                     format_elapsed(pod.elapsed));
}

}  // namespace

Strings remarks(const PodResult& pod, const SummaryContext& context) {
  Grouping<std::string> notes;
  for (const Result& result : pod.workers) {
    if (result.is<Skipped>())
      notes.add("skipped: --once found that this has already succeeded there", result.id);
    if (const std::string skipped = skipped_steps(result, context); !skipped.empty())
      notes.add(skipped, result.id);
    if (result.signalled && !context.tpu_is_gone)
      notes.add("it got a TERM that tpu-config did not send, so the script may not have finished its work",
                result.id);
    if (const std::string lack = lack_of_output(result, context); !lack.empty()) notes.add(lack, result.id);
  }
  return labelled(notes);
}

Strings transfer_summary(const std::vector<Result>& workers, std::string_view verb) {
  Grouping<std::string> amounts;
  for (const Result& result : workers) {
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
  const std::optional<size_t> first = first_to_fail(pod, last_words);
  const Strings first_shape = first ? last_words[*first].traceback().shape() : Strings();
  // By shape: the worker whose lines stand for all that had that traceback.
  std::map<Strings, size_t> tellers;
  if (!first_shape.empty()) tellers[first_shape] = *first;
  const std::string first_outcome = first ? describe(pod.workers[*first], last_words[*first], context) : "";
  Grouping<std::string> leaders;  // The first, and those that failed in the very same way.
  Grouping<std::string> outcomes;
  Grouping<std::string> remedies;
  std::map<int, Strings> said;
  Workers troubled;
  for (size_t i = 0; i < pod.workers.size(); ++i) {
    const Result& result = pod.workers[i];
    if (result.status() == Status::ok) continue;
    troubled.push_back(result.id);
    const std::string outcome = describe(result, last_words[i], context);
    const Strings shape = last_words[i].traceback().shape();
    const bool leads = outcome == first_outcome && shape == first_shape;
    (leads ? leaders : outcomes).add(outcome, result.id);
    if (leads || result.status() != Status::stopped) {
      const size_t teller = shape.empty() ? i : tellers.try_emplace(shape, i).first->second;
      Strings& lines = said[result.id.rank];
      if (describe(pod.workers[teller], last_words[teller], context) != outcome) {
        lines = {"the same traceback as " + label_of({pod.workers[teller].id})};
      } else if (leads && !shape.empty()) {
        lines = last_words[teller].traceback().lines();
      } else if (result.status() != Status::stopped) {
        lines = last_words[teller].lines();
      }
    }
    if (const std::string remedy = remedy_for(result, last_words[i], context); !remedy.empty())
      remedies.add(remedy, result.id);
  }
  if (troubled.empty()) return {};

  Strings lines = {headline(pod, troubled.size())};
  for (const auto& group : leaders.groups()) add_group(group, said, lines);
  if (first && !outcomes.groups().empty()) lines.emplace_back("after that:");
  for (const auto& group : outcomes.groups()) add_group(group, said, lines);
  if (context.tpu_is_gone) return lines;
  for (const auto& [remedy, workers] : remedies.groups()) {
    lines.push_back((workers.size() < troubled.size() ? label_of(workers) + " " : "") + remedy);
  }
  if (context.all_or_none && std::ranges::all_of(pod.workers, &Result::is<NotStarted>)) {
    if (pod.any(Status::failed) || pod.any(Status::unreachable))
      lines.emplace_back("nothing was started, as this run needs every chosen worker");
  } else if (context.offer_retry && pod.end == PodResult::End::complete && pod.any(Status::ok)) {
    for (const std::string& flags : flags_to_pick(troubled))
      lines.push_back("to run it on those again, add: " + flags);
  }
  return lines;
}

}  // namespace tpu
