#include "job/acquire.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <utility>

#include "process/descriptor.h"

namespace tpu {

using namespace std::chrono_literals;
using State = PodState::Phase;

namespace {

constexpr int kMostPassingErrors = 5;

class Acquisition {
 public:
  Acquisition(Site& site, Standing& standing, const Patience& patience)
      : site_(site),
        cloud_(*site.provider.lifecycle()),
        places_(cloud_.places()),
        standing_(standing),
        patience_(patience) {}

  PodState run(std::optional<PodState> given) {
    for (Duration pause{};; sleep(pause)) {
      // Two jobs on one TPU must not both replace it.
      const auto [lock, had_to_wait] = take_turn();
      const PodState sight = given && !had_to_wait ? *given : cloud_.observe();
      given.reset();
      if (sight.phase != State::unknown) may_have_request_ = sight.phase == State::queued && sight.is_ours;
      if (sight.phase == State::dead) note_death();
      const Move move = next_move(sight, standing_);
      if (move == Move::use) return sight;
      pause = make(move, sight);
    }
  }

  /// So that nothing is granted, and paid for, when nobody is there to use it.
  void withdraw_request() {
    if (!may_have_request_) return;
    const PodState sight = cloud_.observe();
    const bool is_waiting = sight.is_ours && (sight.phase == State::queued || sight.phase == State::expired);
    if (is_waiting) tell("withdrawing our request, as " + sight.text);
    const auto refusal = is_waiting ? cloud_.remove() : std::nullopt;
    if (refusal || sight.phase == State::unknown)
      tell("our request may still be queued; to be sure, run tpu-config delete");
  }

 private:
  std::pair<Descriptor, bool> take_turn() {
    if (site_.history == nullptr || !standing_.may_create) return {};
    Descriptor lock = open_file(site_.history->folder(), O_RDONLY);
    bool had_to_wait = false;
    for (; !try_lock(lock); had_to_wait = true) site_.loop.sleep(200ms);
    return {std::move(lock), had_to_wait};
  }

  void note_death() {
    standing_.is_expected = false;
    standing_.has_died = true;
  }

  void tell(const std::string& text) {
    if (std::exchange(told_, text) == text) return;
    for (const std::string& line : words(text, "\n")) site_.observer.on_notice(line);
    site_.observer.on_waiting(cut(text, '\n').first);
    if (patience_.on_phase) patience_.on_phase(text);
  }

  std::optional<Duration> time_left() const {
    if (patience_.limit == Duration::zero()) return std::nullopt;
    return patience_.limit - std::chrono::duration_cast<Duration>(Clock::now() - began_);
  }

  void sleep(Duration pause) {
    if (pause > Duration::zero()) site_.loop.sleep(std::min(pause, time_left().value_or(pause)));
  }

  void require_time(const std::string& why, bool is_missing = false) const {
    if (time_left().value_or(1s) > Duration::zero()) return;
    const std::string message =
        fmt::format("{}\ngave up after --wait {}", why, format_duration(patience_.limit));
    if (is_missing) throw PodGone(message);
    throw std::runtime_error(message);
  }

  /// Gives the pause before the next look.
  Duration make(Move move, const PodState& sight) {
    if (move == Move::report_error) throw std::runtime_error(sight.text);
    if (move == Move::report_gone) throw PodGone(explain_gone(sight));
    if (move == Move::wait) return wait(sight);
    if (move == Move::replace) {
      if (sight.phase == State::dead && !sight.mismatch.empty())
        throw BadInput(sight.text + ", but " + sight.mismatch);
      if (sight.phase == State::expired && standing_.has_asked) {
        require_time(sight.text);
        next_place_ = (sight.place + 1) % places_.size();
      }
      tell(sight.text + "; deleting it, to ask for another");
      if (const auto refusal = cloud_.remove()) return bear(*refusal);
      note_death();
    } else if (!sight.mismatch.empty()) {
      throw BadInput(sight.text + ", and " + sight.mismatch);
    }
    return create();
  }

  std::string explain_gone(const PodState& sight) const {
    const bool has_vanished = standing_.is_expected && sight.phase != State::stopped;
    if (!sight.advice.empty() && !has_vanished) return sight.text + "; " + sight.advice;
    if (sight.phase == State::stopped)
      return sight.text + "; someone stopped it, so it is left alone: start it, or run tpu-config delete";
    if (standing_.is_expected) return sight.text + "; someone deleted it, so it is not made again";
    return sight.text + (sight.phase == State::absent
                             ? "; check the name, --tpu_zone and --project, or add --create"
                             : "; to replace it, add --create");
  }

  Duration wait(const PodState& sight) {
    require_time(sight.text, /*is_missing=*/sight.phase >= State::dead);
    if (sight.phase == State::unknown) return bear({Refusal::Kind::passing, sight.text});
    errors_ = 0;
    if (sight.phase == State::queued && sight.is_ours && standing_.may_create && places_.size() > 1 &&
        Clock::now() - asked_ >= turn_) {
      tell(sight.text + "; withdrawing that request, to try the next zone");
      // If it is refused, the request has just been granted.
      if (cloud_.remove()) return 1s;
      next_place_ = (sight.place + 1) % places_.size();
      if (next_place_ == 0) turn_ = std::min(turn_ * 2, kRequestExpiry);
      return Duration::zero();
    }
    tell("waiting: " + sight.text);
    return poll_ = std::min<Duration>(poll_ * 3 / 2, 15s);
  }

  Duration create() {
    const bool is_queued = !site_.target.queued_resource.empty() || !site_.target.instance_group.empty();
    tell(fmt::format("asking for {} in {}", cloud_.wanted(),
                     places_[next_place_].empty() ? "gcloud's default zone" : places_[next_place_]));
    standing_.has_asked = true;
    may_have_request_ = is_queued;
    poll_ = 1s;
    const auto refusal = cloud_.create(
        next_place_, std::clamp<Duration>(time_left().value_or(kRequestExpiry), 1min, kRequestExpiry));
    asked_ = Clock::now();
    if (!refusal) return Duration::zero();
    // After any other error the TPU may be on its way, so the next zone is no place to go.
    if (refusal->kind != Refusal::Kind::stockout && refusal->kind != Refusal::Kind::quota)
      return bear(*refusal);
    had_stockout_ = had_stockout_ || refusal->kind == Refusal::Kind::stockout;
    next_place_ = (next_place_ + 1) % places_.size();
    if (++refusals_ % places_.size() != 0) {
      tell(cut(refusal->text, '\n').first);
      return Duration::zero();
    }
    if (!(std::exchange(had_stockout_, false) ? patience_.for_capacity : patience_.for_quota))
      throw std::runtime_error(refusal->text);
    require_time(refusal->text);
    round_pause_ = std::min<Duration>(round_pause_ * 2, 1min);
    tell(fmt::format("{}\nasking again in {}",
                     refusal->kind == Refusal::Kind::quota ? refusal->text : cut(refusal->text, '\n').first,
                     format_duration(round_pause_)));
    return round_pause_;
  }

  /// An error is no reason to change anything.
  Duration bear(const Refusal& refusal) {
    const bool is_patient = standing_.is_persistent || patience_.for_capacity || errors_ < kMostPassingErrors;
    if (refusal.kind == Refusal::Kind::fatal ? !standing_.is_persistent : !is_patient)
      throw std::runtime_error(refusal.text);
    require_time(refusal.text);
    tell(refusal.text + "\ntrying on; nothing is changed meanwhile");
    return 1s * (1 << std::min(errors_++, kMostPassingErrors));
  }

  Site& site_;
  Lifecycle& cloud_;
  const Strings places_;
  Standing& standing_;
  const Patience& patience_;
  const Time began_ = Clock::now();
  Time asked_ = began_;
  Duration turn_ = 15s;  ///< In one zone's queue, where there are others to try.
  Duration poll_ = 1s;
  Duration round_pause_ = 1s;
  size_t next_place_ = 0;
  size_t refusals_ = 0;
  int errors_ = 0;
  bool had_stockout_ = false;
  bool may_have_request_ = false;
  std::string told_;
};

}  // namespace

PodState acquire(Site& site, Standing& standing, const Patience& patience, std::optional<PodState> sight) {
  Acquisition acquisition(site, standing, patience);
  try {
    PodState ready = acquisition.run(std::move(sight));
    standing.is_expected = true;
    standing.has_died = standing.has_asked = false;
    return ready;
  } catch (...) {
    acquisition.withdraw_request();
    throw;
  }
}

PodState ensure_pod(Site& site) {
  const bool waits = site.target.wait > Duration::zero();
  Standing standing{.may_create = true};
  return acquire(site, standing, {site.target.wait, waits, waits});
}

void delete_pod(Site& site, PodState sight) {
  Lifecycle& cloud = *site.provider.lifecycle();
  const std::string id = sight.id;
  for (int tries = 0;; ++tries) {
    if (sight.phase == State::absent) return;
    if (sight.phase != State::unknown && !id.empty() && sight.id != id && sight.phase == State::ready)
      throw std::runtime_error("another TPU has taken its name meanwhile, and is left alone");
    site.observer.on_waiting("deleting");
    const auto refusal =
        sight.phase == State::unknown ? Refusal{Refusal::Kind::passing, sight.text} : cloud.remove();
    if (!refusal) return;
    if (refusal->kind == Refusal::Kind::fatal || tries == kMostPassingErrors)
      throw std::runtime_error(refusal->text);
    site.loop.sleep(1s * (1 << tries));
    sight = cloud.observe();
  }
}

}  // namespace tpu
