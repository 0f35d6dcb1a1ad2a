#pragma once

#include <set>

#include "compose/recipe.h"
#include "compose/step.h"

namespace tpu {

/// A recipe with a value for each of its parameters.
struct RecipeCall {
  Recipe recipe;
  Strings parameters;  ///< Quoted NAME=VALUE words.
  Strings given;       ///< The words that the call itself had.
  bool is_implied = false;
};

/// Reads "NAME KEY=VALUE...". A recipe's path starts at `folder`. Throws BadInput.
RecipeCall parse_recipe_call(const std::string& text, const fs::path& folder = {});

/// Puts each recipe after those it needs, and each only once.
class RecipePlan {
 public:
  /// `requested` are the user's own calls, which also satisfy a need that gives no values.
  explicit RecipePlan(std::vector<RecipeCall> requested) : requested_(std::move(requested)) {}

  /// Appends what is still missing for `call`. Throws BadInput.
  void add(const RecipeCall& call, std::vector<Step>& steps);

 private:
  RecipeCall resolve_need(const std::string& need, const Recipe& of) const;

  std::vector<RecipeCall> requested_;
  std::set<Strings> added_;
  std::vector<const Recipe*> underway_;
};

}  // namespace tpu
