#pragma once

#include "base/duration.h"
#include "base/text.h"

namespace tpu {

/// How a TPU is paid for.
enum class Pricing { on_demand, spot, flex_start, reserved };
/// "flex-start".
std::string pricing_name(Pricing pricing);
/// For a provisioning model as the API or gcloud spells it, or for a `pricing_name`.
Pricing parse_pricing(std::string word);

/// What `gcloud ... describe` says of a TPU or a queued resource.
struct Description {
  std::string state;  ///< The API's word, or kNotFound.
  std::string id;
  Strings addresses;  ///< A TPU's workers' internal addresses.
  Strings nodes;      ///< A queued resource's TPUs.

  std::string name, zone, type, topology;
  UnixMs created = 0;
  bool is_spot = false;
  Pricing pricing = Pricing::on_demand;
  bool is_ours = false;    ///< It has our label.
  std::string bad_health;  ///< The API's word for a TPU's health, unless that is good or not known.

  std::string initiator;  ///< Who brought a queued resource into its state: USER or SERVICE.
  std::string failure;    ///< Why it failed.
  int failure_code = 0;
  UnixMs valid_until = 0;  ///< When it stops waiting for capacity; 0 if never.

  static constexpr const char* kNotFound = "NOT_FOUND";

  bool missing() const { return state == kNotFound; }
};

/// Reads RFC 3339, to the second; 0 if it is not that.
UnixMs parse_timestamp(const std::string& text);

/// Reads the JSON of either kind of resource. Throws std::runtime_error.
Description parse_description(std::string_view json, const std::string& name);

/// The same for what `list` prints.
std::vector<Description> parse_descriptions(std::string_view json);

}  // namespace tpu
