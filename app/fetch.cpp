#include "job/fetch.h"

#include "exit_status.h"
#include "report/json_events.h"
#include "transfer/rsync.h"
#include "verbs.h"

namespace tpu {

int fetch_verb(Context& context, const FetchRequest& request) {
  context.problems.attempt("", require_rsync);
  if (!context.begin("fetch")) return kSuccess;
  Fleet fleet(context.site());
  const Outcome outcome =
      fetch(fleet, {request.operands[0], request.operands[1], request.parallel, request.allow_missing});
  for (const Result& worker : outcome.pod.workers) {
    if (context.wants_json()) context.console.write(kOut, fetch_event(worker));
  }
  return context.conclude(outcome, {.offer_retry = true});
}

}  // namespace tpu
