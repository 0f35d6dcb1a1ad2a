#pragma once

#include "base/duration.h"
#include "base/text.h"

namespace tpu {

/// What `gcloud ... describe` says of a TPU or a queued resource.
struct Description {
  std::string state;  ///< The API's word, or kNotFound.
  std::string id;
  Strings addresses;  ///< A TPU's workers' internal addresses.
  Strings nodes;      ///< A queued resource's TPUs.

  std::string name, zone, type;
  UnixMs created = 0;
  bool is_spot = false;
  bool is_ours = false;   ///< It has our label.
  std::string initiator;  ///< Who suspended a queued resource: USER or SERVICE.
  std::string failure;    ///< Why it failed.
  bool has_expired = false;

  static constexpr const char* kNotFound = "NOT_FOUND";

  bool ready() const { return state == "READY" || state == "ACTIVE"; }
  bool missing() const { return state == kNotFound; }
  bool is_dead() const { return state == "PREEMPTED" || state == "TERMINATED"; }
  /// In a state that it will not leave by itself for a ready one.
  bool finished() const;
};

/// Reads RFC 3339, to the second; 0 if it is not that.
UnixMs parse_timestamp(const std::string& text);

/// Reads the JSON of either kind of resource. Throws std::runtime_error.
Description parse_description(std::string_view json, const std::string& name);

/// The same for what `list` prints.
std::vector<Description> parse_descriptions(std::string_view json);

}  // namespace tpu
