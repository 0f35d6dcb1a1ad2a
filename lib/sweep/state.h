#pragma once

#include <optional>

#include "keeper/state.h"
#include "sweep/points.h"

// All that a sweep's keeper knows. The work is done by tasks: each is a stored job with a keeper of its own,
// which opens a TPU, runs one try of a point, or closes a TPU. A task is in this state before its folder is
// made.

namespace tpu {

/// For an index.
constexpr int kNone = -1;

struct PointState : Point {
  enum class Stage {
    waiting,
    running,
    finishing,  ///< Its run has ended and its TPU is free. It is settling, or being fetched.
    succeeded,
    failed,
    lost,  ///< To preemptions, with no restart left.
    stopped,
  };
  /// What its last run said, before that has settled.
  enum class Omen { none, good, bad };
  struct Attempt {
    int lane = 0;
    std::string run;
  };

  Stage stage = Stage::waiting;
  Omen omen = Omen::none;
  bool is_wanted = true;  ///< By the latest command.
  int round = 0;          ///< How often a repeated command has made a new job of it.
  std::vector<Attempt> attempts;
  int restarts = 0, retries = 0;
  int task = 0;  ///< While it is running or finishing.
  int lane = kNone;
  bool is_held = false;  ///< Its last run may be live on its lane's TPU, so it cannot go elsewhere yet.
  bool is_stopping = false;
  bool runs_again = false;   ///< It was asked for while it was being stopped.
  bool is_forgiven = false;  ///< Its keeper was away, so a loss costs no restart.
  JobRun run;                ///< Its last attempt, which is `started` until its task has ended.
  UnixMs not_before = 0;
  Duration elapsed{};  ///< Of its last run, once that has ended.
  std::string reason, last_line;

  bool has_task() const { return stage == Stage::running || stage == Stage::finishing; }
  bool is_queued() const { return stage == Stage::waiting && is_wanted; }
};

/// One of the sweep's TPUs, by its name. It may be many TPUs in turn.
struct Lane {
  enum class Stage {
    shut,  ///< Nothing is owed for it.
    opening,
    ready,
    doubtful,  ///< It must be opened again before it is used, and closed in any case.
    closing,
  };

  std::string name;  ///< Empty for the pod that was named.
  Stage stage = Stage::shut;
  bool is_wanted = true;
  int task = 0;  ///< While it is opening or closing.
  bool is_cancelled = false;
  bool is_stalled = false;  ///< Its opening may take hours, so no point waits for it.
  bool has_opened = false;  ///< Since the user last asked for the sweep.
  UnixMs since = 0;         ///< When its task began.
  int point = kNone;        ///< The one that is running on it.
  int false_starts = 0;     ///< Points in a row that could not start on a TPU that was there.
  bool was_left = false;    ///< An earlier command left its TPU, so that may be billing.
  JobTpu tpu;
  JobRun stray;  ///< A run that may still be live there.
  int stray_point = kNone;
  bool has_failure = false;
  std::string unsaved;            ///< What keeps the TPU, if anything does.
  std::optional<JobEnd> problem;  ///< Why it takes no more points.
  std::optional<Ended> closed;    ///< What became of its TPU.

  bool has_task() const { return stage == Stage::opening || stage == Stage::closing; }
};

struct SweepProgress {
  int last_task = 0;
  bool has_success = false;  ///< With this code.
  /// The first points that this command took, but for those that were stopped or lost.
  std::vector<int> first;
  std::optional<JobEnd> end;
  std::optional<JobEnd::Kind> by_hand;  ///< It may come after the end, while TPUs are closed.
};

struct SweepState : SweepProgress {
  std::vector<PointState> points;  ///< They are only added to, so an index lasts.
  std::vector<Lane> lanes;         ///< Likewise.

  /// Whether all that is left to do is about the TPUs.
  bool is_over() const { return end && std::ranges::none_of(points, &PointState::has_task); }
  bool has_ended() const {
    return is_over() &&
           std::ranges::all_of(lanes, [](const Lane& lane) { return lane.stage == Lane::Stage::shut; });
  }
  size_t count(PointState::Stage stage) const {
    return static_cast<size_t>(std::ranges::count_if(
        points, [&](const PointState& point) { return point.is_wanted && point.stage == stage; }));
  }
  size_t wanted() const { return static_cast<size_t>(std::ranges::count_if(points, &PointState::is_wanted)); }
};

}  // namespace tpu
