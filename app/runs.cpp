#include "job/runs.h"

#include <fmt/format.h>

#include "exit_status.h"
#include "report/run_list.h"
#include "verbs.h"

namespace tpu {

int runs_verb(Context& context) {
  if (!context.begin("runs")) return kSuccess;
  Fleet fleet(context.site());
  const RunList list = list_runs(fleet);
  if (!list.runs.empty()) {
    context.console.write(kOut, format_runs(list.runs, fleet.chosen(), context.settings.output == "json"));
  } else if (list.answers.all_ok()) {
    context.console.say("the workers remember no run");
  }
  return context.conclude(fleet.judge(list.answers));
}

int attach_verb(Context& context) {
  const Settings& settings = context.settings;
  if (!context.begin("attach")) return kSuccess;
  Fleet fleet(context.site());
  const Outcome outcome =
      attach(fleet, settings.wanted_run(), {settings.tail, settings.fail_fast, settings.grace});
  if (outcome.pod.end == PodResult::End::reader_left) return kReaderLeft;
  if (outcome.pod.end == PodResult::End::interrupted) {
    context.console.say("left the run as it is; to end it: tpu-config stop " + outcome.run);
    return kInterrupted;
  }
  const int status = context.conclude(outcome, {.offer_retry = !outcome.run.empty()});
  if (status == kSuccess)
    context.console.say(
        fmt::format("{} succeeded on {}", outcome.run, counted(outcome.pod.workers.size(), "worker")));
  return status;
}

int stop_verb(Context& context) {
  if (!context.begin("stop")) return kSuccess;
  Fleet fleet(context.site());
  int status = kSuccess;
  for (const Outcome& outcome : stop(fleet, context.settings.wanted_run(), context.settings.grace))
    status = std::max(status, context.conclude(outcome));
  return status;
}

}  // namespace tpu
