#pragma once

#include "base/errors.h"
#include "context.h"
#include "report/report.h"
#include "report/summary.h"
#include "run/pod_run.h"

namespace tpu {

using Routes = std::vector<const Route*>;

/// A pod that has been found, with the means to give its workers tasks and to tell how they went.
class Fleet {
 public:
  Fleet(Context& context, Pod pod);

  const Pod& pod() const { return pod_; }
  /// Those that --worker and --node pick.
  const Routes& chosen() const { return chosen_; }
  Masters& masters() { return masters_; }
  const Strings& peers();

  /// Runs a task whose output is not shown. Ctrl-C throws Interrupted.
  PodResult ask(const Routes& routes, const Task& task);

  /// Runs a task with its output shown as the settings say.
  PodResult show(const Routes& routes, const Task& task, RunRules rules);

  /// Says what went wrong, asks gcloud whether the TPU is gone if it might be, and gives the exit status.
  int conclude(const PodResult& result, const SummaryContext& summary = {.offer_retry = false});

 private:
  std::optional<std::string> find_loss(const PodResult& result);

  Context& context_;
  Pod pod_;
  Routes chosen_;
  Masters masters_;
  std::vector<LastWords> last_words_;  ///< Of the task that was shown.
  std::string output_failure_;
};

std::vector<WorkerId> ids_of(const Routes& routes);
/// The workers whose task went well.
std::vector<Result> successes(const PodResult& result);

/// Finds the pod (`hosts`, if it is known without gcloud) and gives it to `action`.
int with_fleet(Context& context, const std::optional<Pod>& hosts, const std::function<int(Fleet&)>& action,
               const std::optional<std::string>& plain_command = std::nullopt);

/// How a verb begins: checks and announces the target, and under --debug stops there.
int with_target_for(std::string_view verb, Context& context, Problems& problems,
                    const std::function<int(const std::optional<Pod>& hosts)>& action);

/// Both of these, with --wait between them.
int with_fleet_for(std::string_view verb, Context& context, Problems& problems,
                   const std::function<int(Fleet&)>& action);

}  // namespace tpu
