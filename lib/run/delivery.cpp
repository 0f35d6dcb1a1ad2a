#include "run/delivery.h"

#include <utility>

#include "protocol/relay.h"
#include "protocol/requests.h"

namespace tpu {
namespace {

/// A hub costs two round trips and a login, in which a home link carries about this much.
constexpr std::uint64_t kWorthAHub = std::uint64_t{2} * 1024 * 1024;
/// How long the hub keeps its own script waiting for workers that have not answered yet.
constexpr Duration kWaitForStragglers = std::chrono::seconds(3);

}  // namespace

void Delivery::take_role(Role role) {
  const Role before = std::exchange(role_, role);
  if (before == Role::undecided) --relay_.undecided;
  if (before == Role::client) --relay_.clients;
  if (before == Role::hub) relay_.has_hub = false;
  if (before == Role::hub) relay_.pull.clear();
  if (role == Role::undecided) ++relay_.undecided;
  if (role == Role::client) ++relay_.clients;
  if (role == Role::hub) relay_.has_hub = true;
}

void Delivery::expect() {
  take_role(Role::undecided);
}

void Delivery::abandon() {
  take_role(Role::none);
}

Delivery::Move Delivery::begin() {
  phase_ = Phase::surveying;
  findings_.clear();
  return {orders::learn(plan_.prelude) + orders::prepare(plan_.preparation)};
}

Delivery::Move Delivery::on_prepared(const std::string& findings, Time now) {
  if (phase_ == Phase::serving) {
    relay_.pull = pull_code(findings).value_or("");
    if (relay_.pull.empty()) return give_up_relay("could not start an sshd to pass the upload on");
    phase_ = Phase::lingering;
    serving_since_ = now;
    return poll(now);
  }
  findings_ += findings + "\n";
  const TransferTotals before = needs_.changed;
  needs_ = plan_.needs_of(worker_, findings_);
  if (phase_ == Phase::surveying) return choose_way();
  if (before.files > needs_.changed.files && before.bytes >= needs_.changed.bytes)
    arrived_ += {before.files - needs_.changed.files, before.bytes - needs_.changed.bytes};
  if (phase_ == Phase::pulling) {
    take_role(Role::none);
    if (const auto cause = pull_failure(findings))
      return give_up_relay("could not copy from a peer (" + *cause + ")");
  }
  return send_directly();
}

Delivery::Move Delivery::choose_way() {
  const bool relays =
      needs_.can_relay && !relay_.is_off && needs_.changed.bytes * (relay_.workers - 1) > kWorthAHub;
  take_role(!relays ? Role::none : relay_.has_hub ? Role::client : Role::hub);
  if (role_ == Role::client) {
    phase_ = Phase::awaiting_hub;
    return {.waits = true};
  }
  if (needs_.transfers.empty() || !needs_.patch) return send_directly();
  phase_ = Phase::patching;
  return {orders::prepare(needs_.patch())};
}

Delivery::Move Delivery::send_directly() {
  phase_ = Phase::sending;
  return needs_.transfers.empty() ? conclude() : Move{.transfers = needs_.transfers};
}

Delivery::Move Delivery::on_transferred() {
  needs_ = {};
  return conclude();
}

Delivery::Move Delivery::conclude() {
  if (role_ == Role::hub && relay_.clients + relay_.undecided > 0) {
    phase_ = Phase::serving;
    return {orders::prepare(serve_code())};
  }
  take_role(Role::none);
  return {};
}

Delivery::Move Delivery::give_up_relay(const std::string& why) {
  take_role(Role::none);
  Move move = send_directly();
  if (!std::exchange(relay_.is_off, true)) move.notice = why + ", so the upload goes directly";
  return move;
}

Delivery::Move Delivery::poll(Time now) {
  if (phase_ == Phase::lingering) {
    const bool is_wanted =
        relay_.undecided > 0 && !relay_.is_off && now - serving_since_ < kWaitForStragglers;
    if (relay_.clients > 0 || is_wanted) return {.waits = true};
    take_role(Role::none);
    return {};
  }
  if (!relay_.has_hub) return give_up_relay("lost the peer that was to pass the upload on");
  if (relay_.pull.empty()) return {.waits = true};
  phase_ = Phase::pulling;
  return {orders::prepare(relay_.pull)};
}

}  // namespace tpu
