#include "compose/outline.h"

#include "base/shell.h"

namespace tpu {
namespace {

Strings lines_of(std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  return split(text, '\n');
}

std::string recipe_call(const Step& step) {
  Strings call = {"recipe", step.file_name};
  for (const std::string& word : step.given) {
    const auto [name, value] = cut(word, '=');
    call.push_back(name + "=" + quote(value));
  }
  return join(call, " ") + (step.is_implied ? "  # another recipe needs it" : "");
}

}  // namespace

Strings shown_steps(const Composition& composition) {
  Strings lines;
  for (const Step& step : composition.steps) {
    if (step.kind == Step::Kind::recipe) {
      lines.push_back(recipe_call(step));
    } else if (!step.is_implied) {
      if (step.kind != Step::Kind::command) lines.push_back("# " + step.label);
      append(lines, lines_of(step.text));
    }
  }
  if (!composition.arguments.empty()) lines.push_back("# \"$@\" is: " + quote_all(composition.arguments));
  return lines;
}

size_t folded_lines(const Composition& composition) {
  size_t own = 0;
  for (const Step& step : composition.steps) {
    if (step.kind != Step::Kind::recipe && !step.is_implied) own += lines_of(step.text).size();
  }
  // Simple commands share one line.
  const size_t all = lines_of(composition.text).size();
  return all > own ? all - own : 0;
}

}  // namespace tpu
