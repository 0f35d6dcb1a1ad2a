#pragma once

#include "compose/step.h"
#include "config/specs.h"

namespace tpu {

/// Where a run that accelerate could have made starts, as it does there.
constexpr std::string_view kAccelerateFolder = "/usr/share";

/// What the string prints on stderr when a list stops: this, the status, " at " and the place.
constexpr std::string_view kFailureNotice = "tpu-config: exit ";

/// The functions that stand in the string around the user's lines.
struct Helpers {
  std::string_view steps;
  std::string_view script;
  bool knows_conda = false;
};
/// Those of today.
extern const Helpers kHelpers;

struct Composition {
  std::string text;    ///< Byte for byte what each worker's bash runs.
  std::string folder;  ///< Where it starts.
  std::vector<Step> steps;
  Strings arguments;

  // For --once.
  std::string identity;  ///< `text` as the first release would have written it, which is what stamps hash.
  std::string family;    ///< A digest that stays the same when only a file or a recipe's parameter changes.
  std::string content;   ///< A digest of those; empty if there are none.
};

/// A command that activates the venv or conda environment in `folder`.
std::string activation(const std::string& folder);

/// Joins the steps into one bash string in which the user's lines stand as written.
/// It starts in the home if there are uploads. Throws BadInput if the string is too long.
Composition compose(const std::vector<Step>& steps, const StepSpec& spec, bool has_uploads,
                    const Helpers& helpers = kHelpers);

/// The same text for a file whose own arguments, rather than `spec`'s, go to the last step.
std::string compose_forwarding(const std::vector<Step>& steps, const StepSpec& spec, bool has_uploads);

}  // namespace tpu
