#include "exit_status.h"
#include "manual/manual.h"
#include "verbs.h"

namespace tpu {

int generate_verb(Context& context, const GenerateRequest& request) {
  context.problems.throw_if_any();
  const std::map<std::string, std::string (*)()> texts = {
      {"bash", bash_completion}, {"zsh", zsh_completion}, {"man", man_page}, {"reference", reference_page}};
  const auto text = texts.find(request.operands.front());
  if (text == texts.end()) throw BadInput("generate takes bash, zsh, man or reference");
  context.console.write(kOut, text->second());
  return kSuccess;
}

}  // namespace tpu
