#include "pods/reconnection.h"

#include "base/errors.h"
#include "pods/selection.h"

namespace tpu {

using namespace std::chrono_literals;

Reconnection::Reconnection(Loop& loop, Pod pod, const TargetSpec& target, const ConnectionSpec& connection)
    : loop_(loop),
      pod_(std::move(pod)),
      masters_(loop, pod_, connection.persist),
      // A login is some eight round trips, and a tunnel has to start a gcloud first.
      patience_(connection.tunnel_through_iap ? 8s : 3s) {
  Problems unfit;  // It may have been made again in another size.
  Workers chosen;
  unfit.attempt("", [&] { chosen = choose_workers(target, pod_); });
  const auto route_to = [&](const WorkerId& id) -> const Route& {
    return pod_.routes[static_cast<size_t>(id.rank)];
  };
  has_failed_ = !unfit.empty() || std::ranges::any_of(chosen, [&](const WorkerId& id) {
    return !route_to(id).problem.empty();
  });
  const auto be_patient = [this] { impatience_ = loop_.after(patience_, [this] { has_failed_ = true; }); };
  masters_.commit();
  for (const WorkerId& id : has_failed_ ? Workers() : chosen) {
    if (Masters::is_warm(route_to(id))) continue;
    logins_.push_back(
        masters_.open(route_to(id), 0, 30s, [this, be_patient](const std::optional<Trouble>& trouble) {
          has_failed_ = has_failed_ || trouble;
          ++open_;
          be_patient();
        }));
  }
  be_patient();
}

bool Reconnection::succeeds() {
  loop_.run_until([this] { return has_failed_ || open_ == logins_.size(); });
  return !has_failed_;
}

}  // namespace tpu
