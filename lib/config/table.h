#pragma once

#include <string_view>
#include <variant>

#include "config/settings.h"

namespace tpu {

struct Verb {
  std::string_view name;  ///< Empty for the main job.
  std::string_view operands;
  size_t least_operands;
  size_t most_operands;
  std::string_view help;
  std::string_view example;  ///< What follows the verb.

  /// Whether its request holds the setting of that name.
  bool takes(std::string_view setting) const;
};

/// One setting, declared once. Flags, keys, help, completions and the reference derive from it.
struct Setting {
  enum Trait : unsigned {
    kFlagOnly = 1U << 0U,       ///< Has no key in a config file.
    kBeyondGcloud = 1U << 1U,   ///< gcloud alone cannot honour it, so a run that sets it is not plain.
    kNotDiscovered = 1U << 2U,  ///< Can run a local program or do harm, so no discovered file may set it.
    kLocalPath = 1U << 3U,      ///< In a TOML file it starts at that file.
    kTarget = 1U << 4U,         ///< One of the ways to name the machines; a later one replaces the others.
    kNumeric = 1U << 5U,        ///< Text that TOML may also give as a whole number.
    kProfileOnly =
        1U << 7U,           ///< A discovered file may set it only in a profile, which the user must ask for.
    kExclusive = 1U << 6U,  ///< To another verb the flag is an error.
    kMayBeUnlimited = 1U << 8U,  ///< A count that may also be "unlimited".
  };
  using Field = std::variant<bool Settings::*, std::string Settings::*, Strings Settings::*,
                             std::optional<int> Settings::*, Duration Settings::*, StepKind>;

  using Check = void (*)(const std::string& value);  ///< Throws BadInput.

  std::string_view name;
  Field field;
  std::string_view value_name;  ///< "a|b|c" lists the only choices.
  /// A sentence that starts "For logs and status:" is all that those verbs' own help shows.
  std::string_view help;
  std::vector<std::string_view> used_by;  ///< The verbs whose request holds it.
  unsigned traits = 0;
  Check check = nullptr;

  bool has(Trait trait) const { return (traits & trait) != 0; }
  bool is_used_by(const Verb& verb) const { return std::ranges::count(used_by, verb.name) != 0; }
  bool is_switch() const { return std::holds_alternative<bool Settings::*>(field); }
  bool is_step() const { return std::holds_alternative<StepKind>(field); }
  bool repeats() const { return is_step() || std::holds_alternative<Strings Settings::*>(field); }
  std::string key() const;
  std::string flag() const { return "--" + std::string(name); }
  Strings choices() const;
  /// Its value as text; nothing if it is unset or an empty list.
  Strings values(const Settings& settings) const;
};

struct SettingGroup {
  std::string_view title;
  std::vector<Setting> settings;
};

const std::vector<SettingGroup>& setting_groups();
const std::vector<const Setting*>& all_settings();
/// The setting with this name or config key, or null.
const Setting* find_setting(std::string_view name);

const std::vector<Verb>& verbs();

}  // namespace tpu
