#include "job/fetch.h"

#include "exit_status.h"
#include "transfer/rsync.h"
#include "verbs.h"

namespace tpu {

int fetch_verb(Context& context) {
  const Settings& settings = context.settings;
  context.problems.attempt("", require_rsync);
  if (!context.begin("fetch")) return kSuccess;
  Fleet fleet(context.site());
  const Outcome outcome = fetch(fleet, {settings.operands[0], settings.operands[1], settings.parallel});
  for (const std::string& line : transfer_summary(outcome.pod, "fetched")) context.console.say(line);
  return context.conclude(outcome, {});
}

}  // namespace tpu
