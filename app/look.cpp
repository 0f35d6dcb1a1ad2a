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

/// What this computer's keepers of the wanted job are doing, or that one has died.
std::string keeper_text(Context& context, const std::string& wanted) {
  const History& history = *context.site().history;
  std::string text;
  for (const std::string& name : wanted.empty() ? KeptJob::live_names(history) : Strings{wanted}) {
    const KeptJob job(history, name);
    const auto state = made_of(name, "-_.") ? job.state() : std::nullopt;
    if (!state) continue;
    const int pid = job.keeper();
    if (context.wants_json()) {
      text += keeper_event(name, pid, state->phase);
    } else {
      text += pid != 0
                  ? fmt::format("keeper of {} (pid {}): {}\n", name, pid, state->phase)
                  : fmt::format("the keeper of {} has died; give the same command again to go on\n", name);
    }
  }
  return text;
}

/// Asking a pod that is still being made would take a minute, and fail.
Sighting sight_run(Context& context, const std::string& wanted, std::optional<int> attempt,
                   bool may_be_ahead) {
  const History& history = *context.site().history;
  for (const std::string& name : KeptJob::live_names(history)) {
    if (!KeptJob(history, name).awaits_pod()) continue;
    Sighting sighting = recall_run(context.site(), wanted, attempt);
    if (sighting.is_from_history || may_be_ahead) return sighting;
    throw BadInput(
        fmt::format("there is no such run yet, as {0} waits for its TPU; see tpu-config status {0}", name));
  }
  return find_run(context.site(), wanted, attempt, may_be_ahead);
}

}  // namespace

int logs_verb(Context& context, const LogsRequest& request) {
  if (!context.begin("logs")) return kSuccess;
  Sighting sighting = sight_run(context, request.wanted_run(), request.attempt, /*may_be_ahead=*/false);
  const Outcome outcome = show_logs(context.site(), sighting, request);
  if (outcome.pod.end == PodResult::End::reader_left) return kReaderLeft;
  return context.conclude(outcome);
}

int status_verb(Context& context, const StatusRequest& request) {
  if (!context.begin("status")) return kSuccess;
  const bool redraws =
      context.writer.is_terminal(kOut) && context.console.has_status_line() && !context.wants_json();
  std::string wanted = request.wanted_run();
  for (long shown_lines = 0;; context.loop.sleep(std::chrono::seconds(2))) {
    const std::string keeper = keeper_text(context, request.wanted_run());
    Sighting sighting = sight_run(context, wanted, request.attempt, /*may_be_ahead=*/!keeper.empty());
    const RunStatus status = read_status(context.site(), sighting);
    const std::string text = keeper + status_text(context, sighting, status);
    context.console.write(kOut, (shown_lines > 0 ? fmt::format("\x1b[{}A\x1b[J", shown_lines) : "") + text);
    const bool is_kept = !keeper.empty() && !KeptJob::live_names(*context.site().history).empty();
    const bool goes_on =
        request.follow &&
        (is_kept || (sighting.run.live() && !sighting.is_from_history && status.outcome.pod.all_ok()));
    if (context.writer.failure() == EPIPE) return kReaderLeft;
    if (!goes_on) return context.conclude(status.outcome);
    shown_lines = redraws ? std::ranges::count(text, '\n') : 0;
    if (!is_kept) wanted = sighting.run.id;
  }
}

int stacks_verb(Context& context, const StacksRequest& request) {
  if (!context.begin("stacks")) return kSuccess;
  Fleet fleet(context.site());
  const RunStacks found = read_stacks(fleet, request.wanted_run());
  if (context.wants_json()) {
    for (const auto& [id, stack] : found.stacks) context.console.write(kOut, stack_event(id, stack));
  } else {
    context.console.write(kOut, format_stacks(found));
  }
  return context.conclude(found.outcome);
}

}  // namespace tpu
