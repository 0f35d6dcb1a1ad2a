#pragma once

#include "base/text.h"

namespace tpu {

/// What `gcloud ... describe` says of a TPU or a queued resource.
struct Description {
  std::string state;  ///< The API's word, or kNotFound.
  std::string id;
  Strings addresses;  ///< A TPU's workers' internal addresses.
  Strings nodes;      ///< A queued resource's TPUs.

  static constexpr const char* kNotFound = "NOT_FOUND";

  bool ready() const { return state == "READY" || state == "ACTIVE"; }
  bool missing() const { return state == kNotFound; }
  /// In a state that it will not leave by itself for a ready one.
  bool finished() const;
};

/// Reads the JSON of either kind of resource. Throws std::runtime_error.
Description parse_description(std::string_view json, const std::string& name);

}  // namespace tpu
