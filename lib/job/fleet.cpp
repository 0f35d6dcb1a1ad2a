#include "job/fleet.h"

#include "base/digest.h"
#include "pods/selection.h"
#include "pods/short_timeout.h"
#include "protocol/requests.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;

bool was_missed(const Result& worker) {
  return worker.status() == Status::lost || worker.status() == Status::unreachable || worker.may_be_running();
}

/// Asking takes a second or so, which a quick command that ends as usual should not pay.
bool may_hide_preemption(const Result& worker, const RunRecord& run) {
  constexpr int kTerminated = 143;
  constexpr int kKilled = 137;
  const auto code = worker.exit_code();
  return code && (!run.name.empty() || worker.elapsed >= 10s || code == kTerminated || code == kKilled);
}

}  // namespace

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
  if (!pod_.peers.empty()) return pod_.peers;
  // As behind forwarded ports, where our way to a worker is no way between them.
  for (const Result& worker : collect(everyone(), errand_request("hostname -I\n")).workers) {
    const Strings addresses = words(worker.answer);
    if (addresses.empty()) {
      pod_.peers.clear();
      throw std::runtime_error(label_of({worker.id}) + " could not tell its address, which its peers need");
    }
    pod_.peers.push_back(addresses.front());
  }
  return pod_.peers;
}

Task Fleet::task(Task::Kind kind, std::string request) const {
  return {.kind = kind,
          .token = random_hex(24),
          .request = std::move(request),
          .connect_timeout = site_.is_hurried && kind == Task::Kind::errand
                                 ? short_connect_timeout(pod_, std::chrono::seconds(5))
                                 : site_.connect_timeout};
}

PodResult Fleet::carry_out(const std::function<Work()>& plan) {
  while (true) {
    Work work = plan();
    work.rules.out_of_reach = out_of_reach_;
    work.rules.check_health = [this](const auto& done) { return site_.provider.check_health(pod_, done); };
    site_.observer.begin_task(work.workers, work.shown);
    if (work.is_followed_next) site_.observer.on_starting_only();
    for (size_t i = 0; work.task.input && i < work.workers.size(); ++i) {
      if (work.task.input->terminal_rank == work.workers[i].rank) site_.observer.on_terminal_lent(i);
    }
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

void Fleet::watch_health(PodResult& result, Duration patience) {
  // The workers' outcomes are still owed.
  const Loop::Pending impatience = site_.loop.on_interrupt([&] { result.end = PodResult::End::interrupted; });
  const auto is_over = [&] {
    return result.end == PodResult::End::interrupted || !result.health.gone.empty();
  };
  for (const Time deadline = Clock::now() + patience; !is_over();) {
    const auto left = std::chrono::ceil<Duration>(deadline - Clock::now());
    bool is_due = false;
    Loop::Pending pause;
    const Loop::Pending question = site_.provider.check_health(pod_, [&](const Health& health) {
      result.health = health;
      pause = site_.loop.after(std::clamp<Duration>(left, 0s, 2s), [&] { is_due = true; });
    });
    if (!question) {
      result.health.known = true;  // There is nobody who could know more.
      return;
    }
    site_.observer.on_waiting("asking gcloud whether the TPU is still there");
    site_.loop.run_until([&] { return is_due || is_over(); });
    if (left <= Duration::zero()) return;
  }
}

Outcome Fleet::judge(PodResult result) {
  if (result.end != PodResult::End::time_up && std::ranges::any_of(result.workers, was_missed))
    watch_health(result, Duration::zero());
  return {std::move(result)};
}

Outcome Fleet::judge(PodResult result, const RunRecord& run, bool just_ended) {
  const auto is_suspect = [&](const Result& worker) { return may_hide_preemption(worker, run); };
  const bool signalled = just_ended && std::ranges::any_of(result.workers, &Result::signalled);
  if (!signalled && !(just_ended && std::ranges::any_of(result.workers, is_suspect))) {
    Outcome outcome = judge(std::move(result));
    outcome.run = run.id;
    return outcome;
  }
  watch_health(result, signalled ? site_.settle : Duration::zero());
  const bool in_doubt = signalled && !result.health.known;
  return {std::move(result), run.id, in_doubt};
}

}  // namespace tpu
