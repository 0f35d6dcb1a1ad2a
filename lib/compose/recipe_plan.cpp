#include "compose/recipe_plan.h"

#include <fmt/format.h>

#include <map>

#include "base/errors.h"
#include "base/shell.h"
#include "config/values.h"

namespace tpu {
namespace {

bool same_recipe(const Recipe& a, const Recipe& b) {
  return a.name == b.name && a.path == b.path;
}

Recipe load_from(const fs::path& folder, const std::string& name) {
  return load_recipe(is_recipe_path(name) ? (folder / name).string() : name);
}

std::string assignment(const Parameter& parameter, std::string value) {
  const Strings items = parameter.is_list ? words(value, ", \t\n") : Strings{value};
  if (parameter.is_list) value = join(items, " ");
  for (const std::string& item : items) {
    if (parameter.choices.empty() || value == parameter.fallback) break;
    if (std::ranges::count(parameter.choices, item) != 0) continue;
    throw BadInput(
        fmt::format("{}: \"{}\" is not one of {}", parameter.name, item, join(parameter.choices, ", ")));
  }
  return parameter.name + "=" +
         (parameter.is_path && !value.empty() ? quote_worker_path(value) : quote(value));
}

}  // namespace

RecipeCall parse_recipe_call(const std::string& text, const fs::path& folder) {
  const Strings call = split_quoted(text);
  if (call.empty()) throw BadInput("a recipe's name is missing; tpu-config recipes lists them");
  RecipeCall result{.recipe = load_from(folder, call[0]), .given = {call.begin() + 1, call.end()}};
  const std::string where = "recipe " + result.recipe.name;

  Strings known;
  for (const Parameter& parameter : result.recipe.parameters) known.push_back(parameter.name);
  Problems problems;
  std::map<std::string, std::string> given;
  for (size_t i = 1; i < call.size(); ++i) {
    const auto [name, value] = cut(call[i], '=');
    if (!contains(call[i], "=")) {
      problems.add(where, fmt::format("\"{}\" is not KEY=VALUE; quote a value that has spaces", name));
    } else if (std::ranges::count(known, name) == 0) {
      problems.add(where, fmt::format("unknown parameter \"{}\"; it takes {}", name,
                                      known.empty() ? "none" : join(known, ", ")));
    } else if (!given.emplace(name, value).second) {
      problems.add(where, name + " is given twice; keep one");
    }
  }
  for (const Parameter& parameter : result.recipe.parameters) {
    problems.attempt(where, [&] {
      const auto found = given.find(parameter.name);
      if (!parameter.fallback && (found == given.end() || found->second.empty())) {
        throw BadInput(fmt::format("needs {}=... ({})", parameter.name, parameter.help));
      }
      result.parameters.push_back(
          assignment(parameter, found != given.end() ? found->second : *parameter.fallback));
    });
  }
  problems.throw_if_any();
  return result;
}

RecipeCall RecipePlan::resolve_need(const std::string& need, const Recipe& of) const {
  const fs::path folder = of.path.parent_path();
  if (const Strings call = split_quoted(need); call.size() == 1) {
    const Recipe needed = load_from(folder, call[0]);
    for (const RecipeCall& own : requested_) {
      if (same_recipe(own.recipe, needed)) return own;
    }
  }
  RecipeCall call = parse_recipe_call(need, folder);
  call.is_implied = std::ranges::none_of(requested_, [&](const RecipeCall& own) {
    return same_recipe(own.recipe, call.recipe) && own.parameters == call.parameters;
  });
  return call;
}

void RecipePlan::add(const RecipeCall& call, std::vector<Step>& steps) {
  const Recipe& recipe = call.recipe;
  if (std::ranges::any_of(underway_, [&](const Recipe* outer) { return same_recipe(*outer, recipe); })) {
    Strings circle;
    for (const Recipe* outer : underway_) circle.push_back(outer->name);
    throw BadInput(
        fmt::format("recipes need each other in a circle: {} -> {}", join(circle, " -> "), recipe.name));
  }
  Strings identity = {recipe.name, recipe.path.string()};
  append(identity, call.parameters);
  if (!added_.insert(identity).second) return;

  Problems problems;
  underway_.push_back(&recipe);
  for (const std::string& need : recipe.needs) {
    problems.attempt("needed by " + recipe.name, [&] { add(resolve_need(need, recipe), steps); });
  }
  underway_.pop_back();
  problems.throw_if_any();
  steps.push_back({.kind = Step::Kind::recipe,
                   .label = "recipe " + recipe.name,
                   .text = recipe.script,
                   .file_name = recipe.name,
                   .parameters = call.parameters,
                   .needs_peers = recipe.needs_peers,
                   .given = call.given,
                   .is_implied = call.is_implied,
                   .revision = recipe.revision,
                   .python = recipe.python});
}

}  // namespace tpu
