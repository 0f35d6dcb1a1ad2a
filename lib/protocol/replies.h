#pragma once

#include "base/duration.h"
#include "base/text.h"

// What a worker says besides a script's output and its end.
namespace tpu {

struct Reply {
  std::string kind;   ///< The frame's first word.
  std::string words;  ///< The rest of it.
  std::string data;   ///< The text that came with it.
};

/// What a reply has to tell the user, after the worker's label; empty if nothing.
std::string notice_of(const Reply& reply);

/// The data of "ready".
struct Reservation {
  Strings namesakes;   ///< The ids of the live runs that have the name.
  bool skips = false;  ///< --once will find the work done.
};
Reservation parse_reservation(std::string_view data);

/// The words of "silence", with which a session begins if the run has a stall timeout and several workers.
struct SilenceReport {
  Duration silence{};  ///< Since the worker's last output, or else since its script began.
  bool has_spoken = false;
  Duration timeout{}, grace{};  ///< The run's.
  size_t workers = 0;           ///< How many the run has.
};
std::optional<SilenceReport> parse_silence_report(std::string_view text);

/// What ending a run took.
struct StopReport {
  bool killed = false;
  bool has_survivors = false;
  Strings remarks;  ///< Each goes on from "the run".
};
StopReport parse_stop_report(std::string_view text);

}  // namespace tpu
