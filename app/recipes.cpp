#include "exit_status.h"
#include "manual/manual.h"
#include "verbs.h"

namespace tpu {

int recipes_verb(Context& context, const RecipesRequest& request) {
  context.problems.throw_if_any();
  const Strings& names = request.operands;
  context.console.write(kOut, names.empty() ? recipe_list() : recipe_help(load_recipe(names.front())));
  return kSuccess;
}

}  // namespace tpu
