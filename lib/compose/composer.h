#pragma once

#include "compose/step.h"
#include "config/specs.h"

namespace tpu {

/// Where a run that accelerate could have made starts, as it does there.
constexpr std::string_view kAccelerateFolder = "/usr/share";

/// What the string prints on stderr when a list stops: this, the status, " at " and the place.
constexpr std::string_view kFailureNotice = "tpu-config: exit ";

struct Composition {
  std::string text;    ///< Byte for byte what each worker's bash runs.
  std::string folder;  ///< Where it starts.
  std::vector<Step> steps;
  Strings arguments;

  // Digests of what the user asked for. None of them changes with our wrapper.
  std::string steps_digest;  ///< The steps and what decides their effect, but for the arguments.
  std::string identity;      ///< That and the arguments: what a stamp of --once stands for.
  std::string family;        ///< Stays the same when only a file or a recipe's parameter changes.
  std::string content;       ///< Those files and parameters; empty if there are none.

  std::string old_script, old_content;  ///< See OldStamp.
};

/// A command that activates the venv or conda environment in `folder`.
std::string activation(const std::string& folder);

/// Joins the steps into one bash string in which the user's lines stand as written, but see tee.h.
/// It starts in the home if there are uploads. Throws BadInput if the string is too long.
Composition compose(const std::vector<Step>& steps, const StepSpec& spec, bool has_uploads);

/// The same text for a file whose own arguments, rather than `spec`'s, go to the last step.
std::string compose_forwarding(const std::vector<Step>& steps, const StepSpec& spec, bool has_uploads);

}  // namespace tpu
