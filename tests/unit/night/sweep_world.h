#pragma once

#include <random>

#include "night/sweep_night.h"
#include "sweep/tasks.h"

namespace tpu::sweep_night {

using namespace std::chrono_literals;

struct Breach {
  std::string rule;
};

struct Run {
  JobRun record;
  std::string job;
  int point = kNone;  ///< None for a setup.
  UnixMs ends = 0;
  RunEnd::Verdict verdict = RunEnd::Verdict::succeeded;
  bool is_whole = true;  ///< A script that is preempted may exit 0 without having done its work.
};

struct Tpu {
  std::string id;
  UnixMs ready_at = 0;
  UnixMs dies_at = 0;
  UnixMs silent_until = 0;  ///< And unhealthy, while what runs there goes on.
  std::vector<Run> runs;
  std::set<std::string> forbidden;
};

/// What is known under one TPU's name.
struct Place {
  std::optional<Tpu> tpu;
  UnixMs stockout_until = 0;
  UnixMs removed = 0;
  bool is_taken = false;  ///< Its TPU was deleted by hand, and the user has not asked for the sweep since.
};

struct World {
  std::mt19937_64 random;
  UnixMs now = 1'000'000'000;
  Job sweep;
  SweepState state;
  std::vector<Place> places;
  std::vector<int> failures_left;  ///< By point.
  std::set<int> fetched;           ///< The points whose whole results have arrived.
  std::set<int> ran_whole;         ///< On TPUs that are gone.
  bool is_setup_broken = false;
  bool is_stopped = false;  ///< The user's stop has been obeyed.
  UnixMs api_down_until = 0;
  int made = 0, launched = 0;
  bool tells_story = false;
  Outcome outcome;

  bool one_in(std::uint64_t count) { return random() % count == 0; }
  UnixMs between(Duration least, Duration most) {
    return least.count() +
           static_cast<UnixMs>(random() % static_cast<std::uint64_t>((most - least).count() + 1));
  }
  void tell(const std::string& line) {
    if (tells_story) outcome.story += std::to_string(now / 1000 - 1'000'000) + " " + line + "\n";
  }
  void note(const std::string& what) {
    outcome.occurred.insert(what);
    tell("* " + what);
  }
  bool is_dead(const Tpu& tpu) const { return tpu.dies_at != 0 && tpu.dies_at <= now; }
  bool is_live(const Tpu& tpu, const Run& run) const { return !is_dead(tpu) && run.ends > now; }
  bool has_done_work(const Tpu& tpu, const Run& run) const {
    return run.is_whole && run.verdict == RunEnd::Verdict::succeeded &&
           run.ends <= (is_dead(tpu) ? tpu.dies_at : now);
  }
  void delete_tpu(Place& place) {
    for (const Run& run : place.tpu ? place.tpu->runs : std::vector<Run>()) {
      if (has_done_work(*place.tpu, run)) ran_whole.insert(run.point);
    }
    place.tpu.reset();
  }
};

inline void require(bool holds, const char* rule) {
  if (!holds) throw Breach{rule};
}

/// Nothing if the call goes on, as Follow does while its run is live.
std::optional<Event> answer(World& world, const SweepTask& task, const KeeperState& state, const Call& call);

}  // namespace tpu::sweep_night
