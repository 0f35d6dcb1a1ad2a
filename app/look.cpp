#include <fmt/format.h>

#include "exit_status.h"
#include "report/inspection.h"
#include "report/json_events.h"
#include "verbs.h"

namespace tpu {
namespace {

std::string status_text(Context& context, const Sighting& sighting, const RunStatus& status) {
  std::string text;
  const bool has_attempts = sighting.is_from_history || sighting.attempts.size() > 1;
  if (context.wants_json()) {
    for (const PastRun& past : has_attempts ? sighting.attempts : std::vector<PastRun>())
      text += attempt_event(past);
    for (const Vitals& worker : status.workers) text += status_event(sighting.run, worker);
  } else if (!sighting.run.id.empty()) {
    const size_t width = context.writer.is_terminal(kOut) ? context.writer.columns() - 1 : 400;
    text = format_status(sighting.run, status.workers, width) +
           (has_attempts ? "\n" + format_attempts(sighting.attempts) : "");
  }
  return text;
}

}  // namespace

int logs_verb(Context& context) {
  const Settings& settings = context.settings;
  if (!context.begin("logs")) return kSuccess;
  Sighting sighting = find_run(context.site(), settings.wanted_run(), settings.attempt);
  const Outcome outcome = show_logs(context.site(), sighting, settings);
  if (outcome.pod.end == PodResult::End::reader_left) return kReaderLeft;
  return context.conclude(outcome);
}

int status_verb(Context& context) {
  const Settings& settings = context.settings;
  if (!context.begin("status")) return kSuccess;
  const bool redraws =
      context.writer.is_terminal(kOut) && context.console.has_status_line() && !context.wants_json();
  std::string wanted = settings.wanted_run();
  for (long shown_lines = 0;; context.loop.sleep(std::chrono::seconds(2))) {
    Sighting sighting = find_run(context.site(), wanted, settings.attempt);
    const RunStatus status = read_status(context.site(), sighting);
    const std::string text = status_text(context, sighting, status);
    context.console.write(kOut, (shown_lines > 0 ? fmt::format("\x1b[{}A\x1b[J", shown_lines) : "") + text);
    const bool goes_on =
        settings.follow && sighting.run.live() && !sighting.is_from_history && status.outcome.pod.all_ok();
    if (context.writer.failure() == EPIPE) return kReaderLeft;
    if (!goes_on) return context.conclude(status.outcome);
    shown_lines = redraws ? std::ranges::count(text, '\n') : 0;
    wanted = sighting.run.id;
  }
}

int stacks_verb(Context& context) {
  if (!context.begin("stacks")) return kSuccess;
  Fleet fleet(context.site());
  const RunStacks found = read_stacks(fleet, context.settings.wanted_run());
  if (context.wants_json()) {
    for (const auto& [id, stack] : found.stacks) context.console.write(kOut, stack_event(id, stack));
  } else {
    context.console.write(kOut, format_stacks(found));
  }
  return context.conclude(found.outcome);
}

}  // namespace tpu
