#pragma once

#include "keeper/table.h"

// What the files of the table share.

namespace tpu {

/// One transition in the making. A handler takes its stage by value, and ends by calling `go` or another
/// handler.
struct Turn {
  const KeeperRules& rules;
  const UnixMs now;
  Transition out;
  Progress& progress = out.state.progress;

  void go(KeeperStage stage, Call call, Duration pause = {}) {
    out.state.stage = std::move(stage);
    out.call = std::move(call);
    out.pause = pause;
  }
  void say(std::string text) { out.effects.emplace_back(effect::Say{std::move(text)}); }
  /// Says what the keeper is doing, unless it has just said so.
  void tell(const std::string& text) {
    if (progress.doing != text) say(text);
    progress.doing = text;
  }
  void notify(effect::Notify::Kind kind, const std::string& reason = "") {
    out.effects.emplace_back(effect::Notify{kind, reason});
  }
  Duration since(UnixMs time) const { return Duration(now - time); }
  /// Whether something has held for `span`, at every look since `start`.
  bool has_lasted(bool holds, UnixMs& start, Duration span) const {
    if (!holds || start == 0) start = holds ? now : 0;
    return holds && since(start) >= span;
  }
};

// acquiring.cpp
void resume(Turn& turn, Acquiring stage);
/// `seen` is the look that showed the job's TPU to be lost.
void replace_tpu(Turn& turn, Acquiring stage, const event::Observed& seen);
void handle(Turn& turn, Acquiring stage, const Event& event);

// attempts.cpp
void check_workers(Turn& turn, Checking stage, Duration pause = {});
void handle(Turn& turn, Checking stage, const Event& event);
void handle(Turn& turn, const Launching& stage, const Event& event);
void handle(Turn& turn, const Following& stage, const Event& event);
void judge_run(Turn& turn, const RunEnd& end);
/// Counts a restart or a retry, and gives the pause before it; nothing if none is left.
std::optional<Duration> take_another_try(Turn& turn, effect::Notify::Kind kind, const std::string& reason);

// recovering.cpp
void recover(Turn& turn, Recovering stage, Duration pause = {});
void settle(Turn& turn, const RunEnd& end);
void handle(Turn& turn, Recovering stage, const Event& event);
void handle(Turn& turn, Settling stage, const Event& event);
/// The cloud could not be asked.
void tell_of_cloud_error(Turn& turn, const std::string& text, bool needs_user);

// winding_up.cpp
void wind_up(Turn& turn, JobEnd::Kind kind, const std::string& reason, const Strings& detail = {});
void resume(Turn& turn, WindingUp stage);
/// The TPU that was taken for lost is there after all, so what was skipped is owed again.
void take_tpu_back(Turn& turn, WindingUp stage);
void cut_short(Turn& turn, WindingUp stage);
void handle(Turn& turn, WindingUp stage, const Event& event);

// removing.cpp
void begin_removal(Turn& turn, WindingUp stage, Duration pause = {});
void handle_removal(Turn& turn, WindingUp stage, const Event& event);
Cleanup cleanup_of(const Turn& turn, const WindingUp& stage);
void finish(Turn& turn, const WindingUp& stage, Ended::Tpu tpu, const std::string& why = "");

}  // namespace tpu
