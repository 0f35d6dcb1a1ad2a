#include "job/fleet.h"

#include "base/digest.h"
#include "target/selection.h"

namespace tpu {

Fleet::Fleet(Site& site) : Fleet(site, std::get<Pod>(site.provider.find(std::nullopt))) {}

Fleet::Fleet(Site& site, Pod pod) : site_(site) {
  adopt(std::move(pod));
}

void Fleet::adopt(Pod pod) {
  transport_.reset();
  pod_ = std::move(pod);
  chosen_ = choose_workers(site_.target, pod_);
  transport_ = site_.connect(pod_);
}

Workers Fleet::everyone() const {
  Workers workers;
  for (const Route& route : pod_.routes) workers.push_back(route.id);
  return workers;
}

const Strings& Fleet::peers() {
  if (pod_.peers.empty()) site_.provider.find_peers(pod_);
  return pod_.peers;
}

Task Fleet::task(Task::Kind kind, std::string request) const {
  return {.kind = kind,
          .token = random_hex(24),
          .request = std::move(request),
          .connect_timeout = site_.connect_timeout};
}

PodResult Fleet::carry_out(const std::function<Work()>& plan) {
  while (true) {
    Work work = plan();
    work.rules.out_of_reach = out_of_reach_;
    site_.observer.begin_task(work.workers, work.shown);
    PodResult result =
        run_on_pod(site_.loop, *transport_, work.workers, work.task, work.rules, site_.observer);
    while (site_.observer.finish_task()) site_.loop.sleep(Duration(1));
    if (result.end == PodResult::End::stale_routes) {
      site_.provider.forget();
      adopt(std::get<Pod>(site_.provider.find(std::nullopt)));
      continue;
    }
    if (result.end == PodResult::End::interrupted && !work.shown) throw Interrupted();
    for (const Result& worker : result.workers) {
      if (worker.status() == Status::unreachable) out_of_reach_[worker.id.rank] = worker.trouble;
    }
    return result;
  }
}

PodResult Fleet::collect(const std::string& request) {
  return collect(chosen_, request);
}

PodResult Fleet::collect(const Workers& workers, const std::string& request) {
  return carry_out([&] { return Work{workers, task(Task::Kind::errand, request)}; });
}

Outcome Fleet::judge(PodResult result, std::string run) {
  Outcome outcome{std::move(result), std::move(run)};
  const auto is_missed = [](const Result& worker) {
    return worker.status() == Status::lost || worker.status() == Status::unreachable ||
           worker.may_be_running();
  };
  if (outcome.pod.end == PodResult::End::interrupted || std::ranges::none_of(outcome.pod.workers, is_missed))
    return outcome;
  bool answered = false;
  const Loop::Pending question = site_.provider.check_health(pod_, [&](const Health& health) {
    outcome.health = health;
    answered = true;
  });
  if (!question) return outcome;
  site_.observer.on_waiting("asking gcloud whether the TPU is still there");
  // The workers' outcomes are still owed.
  const Loop::Pending impatience =
      site_.loop.on_interrupt([&] { outcome.pod.end = PodResult::End::interrupted; });
  site_.loop.run_until([&] { return answered || outcome.pod.end == PodResult::End::interrupted; });
  return outcome;
}

}  // namespace tpu
