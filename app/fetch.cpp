#include "job/fetch.h"

#include "exit_status.h"
#include "report/json_events.h"
#include "transfer/rsync.h"
#include "verbs.h"

namespace tpu {

int fetch_verb(Context& context) {
  const Settings& settings = context.settings;
  context.problems.attempt("", require_rsync);
  if (!context.begin("fetch")) return kSuccess;
  Fleet fleet(context.site());
  const Outcome outcome =
      fetch(fleet, {settings.operands[0], settings.operands[1], settings.parallel, settings.allow_missing});
  for (const Result& worker : outcome.pod.workers) {
    if (context.wants_json()) context.console.write(kOut, fetch_event(worker));
  }
  return context.conclude(outcome, {.offer_retry = true});
}

}  // namespace tpu
