#include "compose/syntax.h"

#include <algorithm>

#include "base/text.h"

namespace tpu {
namespace {

/// Bash's keywords, and the builtins that can end the shell or change how it treats a failure.
const Strings kSpecialWords = words(
    "if then else elif fi case esac for select while until do done in function time coproc "
    ". source eval exec exit return logout set shopt trap alias builtin command");

}  // namespace

bool is_simple_command(std::string_view text) {
  const Strings parts = words(text);
  if (parts.empty() || !made_of(parts[0], "_-./~")) return false;
  if (std::ranges::count(kSpecialWords, parts[0]) != 0) return false;
  char open = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const std::string_view letter = text.substr(i, 1);
    if (c == '\n') return false;
    if (c == open) {
      open = 0;
    } else if (open != '\'') {
      const bool nests = c == '$' && i + 1 < text.size() && contains("({['", text.substr(i + 1, 1));
      if (nests || contains("\\`", letter) || (open == 0 && contains(";&|<>()#", letter))) return false;
      if (open == 0 && (c == '\'' || c == '"')) open = c;
    }
  }
  return open == 0;
}

bool reads_arguments(std::string_view text) {
  // These read them without a "$", or run other text that may.
  for (const std::string& word : words(text, " \t\n;&|()")) {
    if (word == "getopts" || word == "eval" || word == "source") return true;
  }
  // Single quotes hide awk's $1. In longer text an apostrophe may be a comment's, so none is trusted.
  const bool one_line = !contains(trim(text), "\n");
  char open = 0;
  for (size_t i = 0; i + 1 < text.size(); ++i) {
    const char c = text[i];
    if (c == open) {
      open = 0;
    } else if (open == '\'') {
      continue;
    } else if (c == '\\') {
      ++i;
    } else if (open == 0 && (c == '"' || (c == '\'' && one_line))) {
      open = c;
    } else if (c == '$') {
      const std::string_view name = text.substr(i + (text[i + 1] == '{' ? 2 : 1), 1);
      const bool is_length = text.substr(i, 3) == "${#" && is_identifier(text.substr(i + 3, 1));
      if (!name.empty() && !is_length && contains("@*#!123456789", name) && text.substr(i, 2) != "$!")
        return true;
    }
  }
  return false;
}

}  // namespace tpu
