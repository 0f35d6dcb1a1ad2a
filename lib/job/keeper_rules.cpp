#include "job/keeper_rules.h"

namespace tpu {

using State = PodState::Phase;

Move next_move(const PodState& sight, const Standing& standing) {
  const Move without_creating =
      standing.waits_for_return && standing.has_died ? Move::wait : Move::report_gone;
  switch (sight.phase) {
    case State::ready:
      return Move::use;
    case State::coming:
    case State::queued:
      return Move::wait;
    case State::unknown:
      return sight.is_final && !standing.is_persistent ? Move::report_error : Move::wait;
    case State::stopped:
      return Move::report_gone;
    case State::leaving:
    case State::absent:
      if (standing.is_expected) return Move::report_gone;
      if (!standing.may_create || !sight.can_be_made) return without_creating;
      return sight.phase == State::absent ? Move::create : Move::wait;
    case State::failed:
      // Asking again for what we have just been refused would go on for ever.
      if (standing.has_asked) return Move::report_error;
      break;
    case State::dead:
    case State::expired:
      break;
  }
  return standing.may_create ? Move::replace : without_creating;
}

Verdict judge_attempt(const PodResult& result) {
  const auto any = [&](auto test) { return std::ranges::any_of(result.workers, test); };
  const auto is_out_of_time = [](const Result& worker) {
    return worker.is<Halted>() && std::get<Halted>(worker.ending).cause == Halted::Cause::timed_out;
  };
  const auto lacks_its_end = [](const Result& worker) {
    return worker.is<Exited>() && worker.output == Output::end_not_fetched;
  };
  if (any(&Result::may_be_running) || result.any(Status::unreachable) || any(lacks_its_end))
    return Verdict::unclear;
  if (any(is_out_of_time)) return Verdict::timed_out;
  if (result.any(Status::lost) || any(&Result::signalled)) return Verdict::lost;
  if (result.any(Status::failed) || result.any(Status::timed_out)) return Verdict::failed;
  return result.any(Status::stopped) ? Verdict::stopped : Verdict::succeeded;
}

std::optional<Duration> Tally::take(std::optional<int> allowed, Clock::duration ran_for) {
  using namespace std::chrono_literals;
  constexpr int kMostDoublings = 6;
  if (used >= allowed.value_or(0)) return std::nullopt;
  ++used;
  if (ran_for >= 10min) in_a_row = 0;
  return 1s * (1 << std::min(in_a_row++, kMostDoublings));
}

}  // namespace tpu
