#include "compose/steps.h"

#include <fmt/format.h>

#include <map>

#include "base/shell.h"
#include "compose/recipe_plan.h"
#include "compose/syntax.h"
#include "config/values.h"

namespace tpu {
namespace {

Step read_file_step(const std::string& path) {
  const std::string text = read_text(path, kStringLimit);
  const std::string name = path == "-" ? "stdin" : fs::path(path).filename().string();
  if (trim(text).empty()) {
    throw BadInput(fmt::format("{}: is empty; put the commands to run in it", path == "-" ? name : path));
  }
  return {text.starts_with("#!") ? Step::Kind::script : Step::Kind::list, replace_all(name, "\n", " "), text,
          name};
}

/// A worker reports the step that it ended in by its label.
void make_labels_distinct(std::vector<Step>& steps) {
  std::map<std::string, int> seen;
  for (Step& step : steps) {
    if (const int count = ++seen[step.label]; count > 1) step.label += fmt::format(" ({})", count);
  }
}

/// Beside recipes, --venv may name a folder that one of them makes. What follows them must find it.
void require_venv_after_recipes(const std::string& venv, std::vector<Step>& steps) {
  const auto last = std::ranges::find(steps.rbegin(), steps.rend(), Step::Kind::recipe, &Step::kind);
  if (venv.empty() || last == steps.rend() || last == steps.rbegin()) return;
  const std::string text =
      fmt::format("[ -n \"${{VIRTUAL_ENV-}}\" ] || . {}/bin/activate", quote_worker_path(venv));
  steps.insert(last.base(),
               {.kind = Step::Kind::command, .label = "--venv", .text = text, .is_implied = true});
}

void check_arguments(const StepSpec& spec, const std::vector<Step>& steps, Problems& problems) {
  if (spec.arguments.empty() || steps.empty()) return;
  const Step& last = steps.back();
  if (last.kind == Step::Kind::command && !reads_arguments(last.text)) {
    problems.add("", fmt::format("the last command never reads the words after --; add \"$@\" to it: {}",
                                 quote(std::string(trim(last.text)) + " \"$@\"")));
  } else if (last.kind == Step::Kind::recipe && !reads_arguments(last.text)) {
    problems.add("", fmt::format("{} is the last step, and takes no words after --", last.label));
  }
}

void check_pythons(const std::vector<Step>& steps, Problems& problems) {
  const std::string needed = python_needed(steps);
  for (const Step& step : steps) {
    if (step.python.empty() || step.python == needed) continue;
    problems.add("", fmt::format("{} needs Python {}, and an earlier recipe needs {}; give each a run and a "
                                 "--venv of its own",
                                 step.label, step.python, needed));
  }
}

}  // namespace

std::string python_needed(const std::vector<Step>& steps) {
  const auto found = std::ranges::find_if(steps, [](const Step& step) { return !step.python.empty(); });
  return found != steps.end() ? found->python : "";
}

std::vector<Step> gather_steps(const StepSpec& spec, Problems& problems) {
  std::vector<RecipeCall> calls;
  for (const StepRequest& request : spec.steps) {
    if (request.kind != StepKind::recipe) continue;
    problems.attempt(request.origin, [&] { calls.push_back(parse_recipe_call(request.value)); });
  }
  const auto recipes = std::ranges::count(spec.steps, StepKind::recipe, &StepRequest::kind);
  const bool recipes_are_sound = std::ssize(calls) == recipes;

  std::vector<Step> steps;
  if (spec.install_accelerate) {
    steps.push_back({Step::Kind::command, "--install_accelerate",
                     "pip install " + quote_all(accelerate_requirement(spec.accelerate_version))});
  }
  RecipePlan plan(calls);
  auto call = calls.begin();
  int commands = 0;
  int stdin_uses = 0;
  for (const StepRequest& request : spec.steps) {
    problems.attempt(request.origin, [&] {
      if (request.kind == StepKind::command) {
        steps.push_back({Step::Kind::command, fmt::format("command {}", ++commands), request.value});
      } else if (request.kind == StepKind::file) {
        if (request.value == "-" && ++stdin_uses > 1) throw BadInput("stdin can be read only once");
        steps.push_back(read_file_step(request.value));
      } else if (recipes_are_sound) {
        plan.add(*call++, steps);
      }
    });
  }
  require_venv_after_recipes(spec.venv, steps);
  make_labels_distinct(steps);
  check_pythons(steps, problems);
  if (problems.empty()) check_arguments(spec, steps, problems);
  return steps;
}

}  // namespace tpu
