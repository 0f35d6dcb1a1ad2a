#include "job/wind_up.h"

#include "config/values.h"
#include "job/fetch.h"
#include "protocol/requests.h"

namespace tpu {

using State = PodState::Phase;

std::vector<Outcome> fetch_results(Site& site, const KeepSpec& spec, bool allow_missing) {
  std::vector<Outcome> failures;
  for (const std::string& value : spec.fetch) {
    const auto [remote, folder] = split_upload(value);
    Fleet fleet(site);
    if (Outcome outcome = fetch(fleet, {remote, folder, std::nullopt, allow_missing}); !outcome.pod.all_ok())
      failures.push_back(std::move(outcome));
  }
  return failures;
}

Strings live_runs(Site& site) {
  Fleet fleet(site);
  const PodResult answers = fleet.carry_out([&] {
    return Work{fleet.everyone(), fleet.task(Task::Kind::errand, list_request())};
  });
  if (!answers.all_ok())
    throw std::runtime_error("not every worker answers, so it is not known whether a run is live");
  Strings names;
  for (const RunRecord& run : parse_records(answers.workers)) {
    if (run.live()) names.push_back(run.name.empty() ? run.id : run.name);
  }
  return names;
}

bool delete_if_safe(Site& site, const Keeper& keeper) {
  const auto refuse = [&](const std::string& why) {
    site.observer.on_notice("--delete_after: not deleting it, as " + why);
    return false;
  };
  // Nobody may be watching, and a TPU that stays costs money all night.
  constexpr Duration kLongestPause = std::chrono::minutes(8);
  for (Duration pause = std::chrono::seconds(1);; site.loop.sleep(pause), pause *= 2) {
    try {
      const PodState sight = site.provider.lifecycle()->observe();
      if (sight.phase == State::absent) return true;
      if (sight.phase == State::unknown) throw std::runtime_error(sight.text);
      if (!sight.protection.empty()) return refuse(sight.protection);
      if (!sight.is_ours) return refuse("tpu-config did not make it");
      if (sight.phase == State::stopped) return refuse("someone stopped it");
      if (sight.phase <= State::coming && !keeper.last_tpu().empty() && !sight.id.empty() &&
          sight.id != keeper.last_tpu() && !keeper.was_making_tpu()) {
        return refuse("it is not the one that the job ran on");
      }
      if (!keeper.has_all_logs() && sight.phase == State::ready)
        return refuse("the job's logs are not all in the history");
      Strings others = KeptJob::live_names(*site.history, keeper.store().name());
      if (others.empty() && sight.phase == State::ready) others = live_runs(site);
      if (!others.empty()) return refuse("it has another job: " + join(others, ", "));
      site.observer.on_notice("--delete_after: " + sight.text + "; deleting it");
      delete_pod(site, sight);
      return true;
    } catch (const std::runtime_error& error) {
      if (pause > kLongestPause) throw;
      site.observer.on_notice("--delete_after: " + cut(error.what(), '\n').first + "; trying again in " +
                              format_duration(pause));
    }
  }
}

}  // namespace tpu
