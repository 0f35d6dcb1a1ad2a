// Carries out transitions as the real runner does, in simulated time.
//
// A call that changes something does so as it is made, and one that only reads does so as it returns. So
// nothing happens between a look and the order that rests on it: no keeper could close that gap.

#include <limits>
#include <utility>

#include "night/world.h"

namespace tpu::night {
namespace {

using Step = Keeper::Step;

constexpr UnixMs kNever = std::numeric_limits<UnixMs>::max();
constexpr Duration kCallTime = 1s;
/// More steps than this with no time passing are a loop.
constexpr int kMostStepsAtOnce = 1000;

template <typename... Kinds>
bool is_call(const Call& call) {
  return (std::holds_alternative<Kinds>(call) || ...);
}

void answer_after(World& world, Keeper& keeper, Duration span, std::optional<Event> answer) {
  keeper.step = Step::calling;
  keeper.due = world.in(span);
  keeper.answer = std::move(answer);
}

void time_out(World& world, Keeper& keeper) {
  const bool saw_death = world.tpu && world.tpu->state == Tpu::State::preempted && world.api_answers();
  answer_after(world, keeper, world.dice.between(5s, 1min),
               event::Unreachable{"no answer", saw_death && world.dice.percent(50)});
}

void release_lock(World& world, const Keeper& keeper) {
  if (world.lock_holder == &keeper) world.lock_holder = nullptr;
}

void begin_call(World& world, Keeper& keeper) {
  const Call& call = keeper.last.call;
  if (is_call<call::Observe>(call)) {
    if (world.lock_holder != nullptr) {
      note_interruption(keeper);
      keeper.due = world.in(5s);
      return;
    }
    world.lock_holder = &keeper;
  }
  keeper.call_began = world.now;
  const bool is_slow = is_call<call::Save, call::Recall>(call) && world.holds(world.until.bucket_is_slow);
  answer_after(world, keeper, is_slow ? world.dice.between(5s, 2min) : kCallTime, std::nullopt);
  const auto* reading = std::get_if<call::Recall>(&call);
  if (reading != nullptr && reading->is_hurried && keeper.due > world.in(kHurriedRecall))
    answer_after(world, keeper, kHurriedRecall, event::Recalled{"too slow"});
  // A keeper that takes over must know of all that may have been made or started.
  if (keeper.rules.has_bucket && is_call<call::Create, call::Launch>(call)) {
    if (!world.api_answers() || world.holds(world.until.bucket_fails)) {
      keeper.answer = is_call<call::Create>(call) ? broken_answer(call)
                                                  : event::Unreachable{.trouble = "503", .were_tried = false};
      return;
    }
    keeper.mirrored = keeper.last.state;
  }
  if (const auto* order = std::get_if<call::Create>(&call)) {
    if (const auto ordered = create(world, keeper, *order)) keeper.answer = *ordered;
  } else if (is_call<call::Remove>(call)) {
    keeper.answer = remove(world, keeper);
  } else if (is_call<call::Launch, call::Halt, call::Mark>(call)) {
    if (!world.workers_answer()) return time_out(world, keeper);
    keeper.answer = ask_workers(world, keeper);
  }
}

std::optional<Event> ask_after(const Keeper& ahead, const call::Await& await) {
  using enum event::Awaited::State;
  const KeeperState& state = ahead.last.state;
  if (state.holds_up_queue(ahead.is_alive()))
    return await.blocks ? std::nullopt : std::optional<Event>(event::Awaited{going_on});
  const JobEnd::Kind end = state.end()->kind;
  return event::Awaited{end == JobEnd::Kind::stopped || end == JobEnd::Kind::deleted ? stopped : ended};
}

void try_to_end_call(World& world, Keeper& keeper) {
  const Call& call = keeper.last.call;
  std::optional<Event> answer = std::exchange(keeper.answer, std::nullopt);
  if (answer) return deliver(world, keeper, *answer);
  if (is_call<call::Observe>(call)) {
    answer = observe(world, keeper);
  } else if (is_call<call::Create>(call)) {
    if (const auto ordered = created(world)) answer = *ordered;
  } else if (is_call<call::Recall>(call)) {
    answer = recall(world, keeper);
  } else if (const auto* await = std::get_if<call::Await>(&call)) {
    answer = ask_after(world.keepers[0], *await);
  } else if (world.workers_answer()) {
    answer = ask_workers(world, keeper);
  } else {
    return time_out(world, keeper);
  }
  if (answer) return deliver(world, keeper, *answer);
  const auto* follow = std::get_if<call::Follow>(&call);
  keeper.step = Step::blocked;
  keeper.due = follow != nullptr && follow->limit > 0s ? keeper.call_began + follow->limit.count() : kNever;
}

/// A keeper that is dead hears of it too: the launch winds its job up.
void evict_for(World& world, const Keeper& keeper) {
  for (Keeper& other : world.keepers) {
    if (&other == &keeper) return;
    if (other.rules.name == keeper.rules.name && other.step != Step::ended && !other.last.state.is_over())
      deliver(world, other, event::EndedByHand{JobEnd::Kind::replaced});
  }
}

UnixMs next_due(const World& world, const Keeper& keeper) {
  if (!keeper.is_alive()) return kNever;
  const UnixMs deadline = keeper.last.deadline != 0 ? keeper.last.deadline : kNever;
  return std::max({std::min(keeper.due, deadline), world.until.asleep, world.now});
}

void take_step(World& world, Keeper& keeper) {
  if (keeper.last.deadline != 0 && world.now >= keeper.last.deadline)
    return deliver(world, keeper, event::DeadlinePassed());
  return keeper.step == Step::pausing ? begin_call(world, keeper) : try_to_end_call(world, keeper);
}

}  // namespace

Event broken_answer(const Call& call) {
  if (is_call<call::Observe>(call)) return event::Observed{{PodState::Phase::unknown, "connection reset"}};
  if (is_call<call::Create, call::Remove>(call))
    return event::Ordered{Refusal{Refusal::Kind::passing, "connection reset"}};
  if (is_call<call::Recall>(call)) return event::Recalled{"connection reset"};
  if (is_call<call::Await>(call)) return event::Awaited();
  return event::Unreachable{"connection reset"};
}

void deliver(World& world, Keeper& keeper, const Event& event) {
  note_event(world, keeper, event);
  const bool had_ended = keeper.last.state.end() != nullptr;
  keeper.last = next(keeper.rules, std::move(keeper.last.state), event, world.now);
  if (keeper.rules.has_bucket && world.api_answers() && !world.holds(world.until.bucket_fails) &&
      (!keeper.mirrored || !world.holds(world.until.bucket_is_slow)))
    keeper.mirrored = keeper.last.state;
  keeper.answer.reset();
  keeper.step = is_call<std::monostate>(keeper.last.call) ? Step::ended : Step::pausing;
  keeper.due = world.in(keeper.last.pause);
  tell_of_transition(world, keeper, event);
  check_transition(world, keeper, had_ended);
  const bool goes_on_at_once = keeper.step == Step::pausing && keeper.last.pause == 0s;
  if (!goes_on_at_once || !is_call<call::Inspect, call::Create, call::Remove>(keeper.last.call))
    release_lock(world, keeper);
  for (const Effect& effect : keeper.last.effects) {
    if (std::holds_alternative<effect::Evict>(effect)) evict_for(world, keeper);
  }
  if (goes_on_at_once && next_due(world, keeper) == world.now &&
      is_call<call::Create, call::Remove>(keeper.last.call) &&
      (keeper.last.deadline == 0 || world.holds(keeper.last.deadline)))
    begin_call(world, keeper);
}

void kill_keeper(World& world, Keeper& keeper) {
  keeper.step = Step::dead;
  release_lock(world, keeper);
  note_interruption(keeper);
}

void run_until_all_end(World& world, UnixMs limit) {
  int steps_at_once = 0;
  while (world.outcome.breach.empty() && steps_at_once < kMostStepsAtOnce) {
    Keeper* first = nullptr;
    UnixMs due = world.agenda.empty() ? kNever : world.agenda.begin()->first;
    bool have_all_ended = true;
    for (Keeper& keeper : world.keepers) {
      have_all_ended = have_all_ended && keeper.step == Step::ended;
      if (const UnixMs time = next_due(world, keeper); time < due) {
        first = &keeper;
        due = time;
      }
    }
    if (have_all_ended || due > limit) return;
    steps_at_once = due == world.now ? steps_at_once + 1 : 0;
    if (world.tpu && !world.workers_answer()) world.tpu->last_silent = due;
    world.now = due;
    if (first != nullptr) {
      take_step(world, *first);
    } else {
      world.agenda.extract(world.agenda.begin()).mapped()();
    }
    const bool is_news = first == nullptr || first->step != Step::blocked;
    for (Keeper& keeper : world.keepers) {
      if (is_news && keeper.step == Step::blocked) keeper.due = std::min(keeper.due, world.in(kCallTime));
    }
  }
}

}  // namespace tpu::night
