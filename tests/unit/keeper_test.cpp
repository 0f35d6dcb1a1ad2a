#include "job/keeper.h"

#include "exit_status.h"
#include "fake_pod.h"
#include "support.h"

namespace tpu {
namespace {

using State = PodState::Phase;

/// One zone, which always has capacity.
class FakeCloud : public Lifecycle {
 public:
  State state = State::absent;
  int made = 0;
  Strings calls;

 private:
  PodState observe() override { return {state, "its state", std::to_string(made)}; }
  Strings places() const override { return {"zone"}; }
  std::optional<Refusal> create(size_t /*place*/, Duration /*expiry*/) override {
    ++made;
    return change("create", State::ready);
  }
  std::optional<Refusal> remove() override { return change("delete", State::absent); }
  std::nullopt_t change(const std::string& call, State next) {
    calls.push_back(call);
    state = next;
    return std::nullopt;
  }

  void check_creatable(Problems& /*problems*/) const override {}
  std::string wanted() const override { return "a TPU"; }
  std::vector<Strings> look_commands(size_t /*place*/) const override { return {}; }
  Strings create_command(size_t /*place*/, Duration /*expiry*/) const override { return {}; }
  Strings remove_command(size_t /*place*/) const override { return {}; }
};

struct KeptFakeJob {
  /// The first attempt exits 0 while its TPU goes into `state`, as a script that catches TERM does.
  Outcome run_into(State state) {
    pod.cloud = &cloud;
    pod.site.history = &history;
    pod.machines[0].on_start = [&] {
      if (events.size() != 1) return;
      cloud.state = state;
    };
    const Settings settings = settings_from(
        words("--tpu_name t --tpu_type v4-16 --create --name train --restarts 1 --settle 0 --command true"));
    Problems problems;
    Keeper keeper(pod.site, plan_job(settings, settings, settings.origin, problems), std::nullopt, settings,
                  [&](const JobEvent& event) { events.emplace_back(event.kind, event.attempt); });
    problems.throw_if_any();
    return keeper.run();
  }

  const Sandbox box;
  const History history{{"t"}, "", ""};
  FakePod pod{2};
  FakeCloud cloud;
  std::vector<std::pair<JobEvent::Kind, int>> events;
};

}  // namespace

TEST_CASE_METHOD(KeptFakeJob, "a keeper replaces a preempted TPU and launches again") {
  using Kind = JobEvent::Kind;
  CHECK(exit_status(run_into(State::dead)) == 0);
  CHECK(cloud.calls == Strings{"create", "delete", "create"});
  CHECK(events == decltype(events){{Kind::start, 1}, {Kind::preemption, 1}, {Kind::start, 2}});
  CHECK(pod.count("go") == 4);
  CHECK(history.runs().back().verdict == "succeeded");
}

TEST_CASE_METHOD(KeptFakeJob, "a keeper does not make again what someone stopped or deleted") {
  CHECK_THROWS_AS(run_into(GENERATE(State::stopped, State::absent)), PodGone);
  CHECK(cloud.calls == Strings{"create"});
  CHECK(pod.count("go") == 2);
}

TEST_CASE("nothing is made or deleted without leave, nor over something healthy or unknown") {
  for (unsigned bits = 0; bits < 128; ++bits) {
    const auto bit = [&](unsigned index) { return (bits >> index & 1U) != 0; };
    const Standing standing{bit(0), bit(1), bit(2), bit(3), bit(4), bit(5)};
    for (int number = 0; number <= static_cast<int>(State::absent); ++number) {
      const auto state = static_cast<State>(number);
      const Move move = next_move({.phase = state, .is_final = bit(6)}, standing);
      const bool is_dead =
          state == State::dead || state == State::expired || (state == State::failed && !standing.has_asked);
      CAPTURE(bits, number);
      CHECK((move == Move::use) == (state == State::ready));
      CHECK((move == Move::replace) == (standing.may_create && is_dead));
      CHECK((move == Move::create) ==
            (standing.may_create && state == State::absent && !standing.is_expected));
    }
  }
}

TEST_CASE("the pause before a relaunch doubles up to a limit, and a long run resets it") {
  using namespace std::chrono_literals;
  Tally tally;
  for (const Duration pause : {1s, 2s, 4s, 8s, 16s, 32s, 64s, 64s}) CHECK(tally.take(9, 5s) == pause);
  CHECK(tally.take(9, 10min) == 1s);
  CHECK_FALSE(tally.take(9, 10min));
  CHECK_FALSE(Tally().take(std::nullopt, 10min));
}

}  // namespace tpu
