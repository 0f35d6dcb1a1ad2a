#include "compose/digests.h"

#include <fmt/format.h>

#include "base/digest.h"
#include "compose/old_stamps.h"

namespace tpu {
namespace {

/// A built-in recipe's script is ours, and can be improved without making --once run it again.
std::string stamped_text(const Step& step) {
  return step.revision != 0 ? fmt::format("built-in {} {}", step.file_name, step.revision) : step.text;
}

std::string_view kind_name(Step::Kind kind) {
  switch (kind) {
    case Step::Kind::command:
      return "command";
    case Step::Kind::list:
      return "list";
    case Step::Kind::script:
      return "script";
    case Step::Kind::recipe:
      return "recipe";
  }
  return "";
}

std::string digest_steps(const Composition& composition, const StepSpec& spec) {
  Strings parts = {composition.folder, spec.venv, spec.keep_going ? "keep_going" : ""};
  for (const Step& step : composition.steps) {
    if (step.is_implied && step.kind == Step::Kind::command) continue;
    append(parts, {std::string(kind_name(step.kind)), step.label, stamped_text(step),
                   join(step.parameters, " "), step.revision != 0 ? "" : step.python});
  }
  return digest(parts);
}

}  // namespace

void add_digests(Composition& composition, const StepSpec& spec) {
  composition.steps_digest = digest_steps(composition, spec);
  composition.identity = digest({composition.steps_digest, digest(composition.arguments)});

  Strings family = {spec.workdir, spec.venv};
  Strings content;
  for (const Step& step : composition.steps) {
    family.push_back(step.kind == Step::Kind::command ? step.text : step.label);
    if (step.kind != Step::Kind::command) append(content, {stamped_text(step), join(step.parameters, " ")});
  }
  composition.family = digest(family);
  if (!content.empty()) composition.content = digest(content);

  OldStamp old = old_stamp(composition.steps, spec, composition.folder);
  composition.old_script = std::move(old.script);
  composition.old_content = std::move(old.content);
}

}  // namespace tpu
