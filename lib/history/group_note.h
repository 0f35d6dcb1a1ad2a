#pragma once

#include "history/history.h"

namespace tpu {

/// What this computer has done to an instance group, which has no labels that could say so.
struct GroupNote {
  int size = 0;         ///< Before we resized it to 0 in order to bring it back.
  UnixMs asked = 0;     ///< When we resized it up, until we have seen the names of its VMs.
  std::string members;  ///< A digest of those names.

  bool operator==(const GroupNote&) const = default;
};

/// An empty one if there is none, or if it is damaged.
GroupNote read_group_note(const History& history);
/// Throws std::runtime_error.
void write_group_note(const History& history, const GroupNote& note);
/// For GroupNote::members, in any order.
std::string digest_members(Strings names);

}  // namespace tpu
