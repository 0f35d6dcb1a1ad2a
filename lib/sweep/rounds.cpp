// What a command does to a sweep that may have been given before.

#include <fmt/format.h>

#include "sweep/sweep_turn.h"

namespace tpu {
namespace {

void want_points(SweepState& state, std::vector<Point> points) {
  std::map<std::string, size_t> known;
  for (PointState& point : state.points) {
    known.emplace(point.name, known.size());
    point.is_wanted = false;
  }
  for (Point& point : points) {
    const auto found = known.find(point.name);
    if (found == known.end()) {
      state.points.push_back({std::move(point)});
      continue;
    }
    PointState& earlier = state.points[found->second];
    earlier.is_wanted = true;
    earlier.runs_again = earlier.is_stopping;
    // One that is between two tries keeps its counts, as a job does whose keeper was killed.
    const bool goes_on = earlier.has_task() || (earlier.stage == PointState::Stage::waiting && !state.end);
    if (!goes_on && earlier.stage != PointState::Stage::succeeded) renew_point(earlier);
  }
}

void want_lanes(SweepState& state, const Strings& names, bool deletes) {
  for (Lane& lane : state.lanes) {
    lane.is_wanted = std::ranges::count(names, lane.name) != 0;
    // What a task that is dropped may have begun, the next opening or closing finds.
    if (lane.stage == Lane::Stage::closing) lane.stage = Lane::Stage::doubtful;
    const bool is_left = lane.closed && lane.closed->tpu != Ended::Tpu::none &&
                         lane.closed->tpu != Ended::Tpu::deleted && lane.closed->tpu != Ended::Tpu::gone;
    if (lane.stage == Lane::Stage::shut) {
      const bool is_owed = (is_left && deletes) || !lane.stray.id.empty();
      if (!is_owed) lane.tpu = {};
      lane.was_left = is_left;
      // One that may still be billing is looked up at the end, and named again.
      if (is_owed || is_left) lane.stage = Lane::Stage::doubtful;
    }
    lane.tpu.is_taken = false;
    lane.closed.reset();
    if (!lane.has_task()) lane.is_cancelled = false;
    lane.has_opened = lane.has_failure = false;
    lane.false_starts = 0;
    lane.unsaved.clear();  // Those points are run again.
    lane.problem.reset();
  }
  for (const std::string& name : names) {
    if (std::ranges::count(state.lanes, name, &Lane::name) == 0) state.lanes.push_back({.name = name});
  }
}

}  // namespace

void renew_point(PointState& point) {
  PointState renewed{Point(point)};
  renewed.is_wanted = point.is_wanted;
  renewed.round = point.round + (point.lane == kNone ? 0 : 1);
  point = std::move(renewed);
}

void begin_round(const SweepRules& rules, SweepState& state, SweepOrder order) {
  want_points(state, std::move(order.points));
  want_lanes(state, order.lanes, rules.deletes);
  // A stop that could not reach a run may have left it live.
  for (int i = 0; i < std::ssize(state.lanes); ++i) {
    const Lane& lane = state.lanes[i];
    if (lane.stray.id.empty() || lane.stray_point == kNone || !lane.is_wanted) continue;
    PointState& point = state.points.at(lane.stray_point);
    if (point.stage != PointState::Stage::waiting) continue;
    point.is_held = true;
    point.lane = i;
  }
  std::erase_if(state.first, [&](int index) {
    return state.points[index].lane == kNone || !state.points[index].is_wanted;
  });
  state.end.reset();
  state.by_hand.reset();
}

Strings lane_names(const std::string& pod, int tpus) {
  if (tpus == 1) return {""};
  Strings names;
  for (int i = 0; i < tpus; ++i) names.push_back(fmt::format("{}-{}", pod, i));
  return names;
}

}  // namespace tpu
