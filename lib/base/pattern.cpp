#include "base/pattern.h"

#include <fmt/format.h>

#include <array>
#include <cctype>

#include "base/errors.h"

namespace tpu {
namespace {

constexpr size_t kLongestPattern = 2000;

std::string for_grep(std::string_view text) {
  std::string done;
  std::optional<size_t> set_began;  // Within [...], a backslash is itself to grep.
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\' && i + 1 < text.size() && (!set_began || contains("dsw", text.substr(i + 1, 1)))) {
      const char letter = text[++i];
      if (set_began) {
        done += letter == 'd' ? "0-9" : (letter == 's' ? "[:space:]" : "[:alnum:]_");
      } else if (letter == 'd' || letter == 'D') {
        done += letter == 'd' ? "[0-9]" : "[^0-9]";
      } else if (letter == 't') {
        done += '\t';
      } else if (std::isalpha(static_cast<unsigned char>(letter)) != 0 &&
                 !contains("wWsSbB", text.substr(i, 1))) {
        throw BadInput(fmt::format("grep -E does not know \\{}", letter));
      } else {
        done.append(text.substr(i - 1, 2));
      }
      continue;
    }
    const size_t class_end =
        set_began && text.substr(i, 2) == "[:" ? text.find(":]", i) : std::string_view::npos;
    if (class_end != std::string_view::npos) {
      done += text.substr(i, class_end + 1 - i);
      i = class_end + 1;
    } else if (!set_began && text[i] == '[') {
      set_began = text.substr(i, 2) == "[^" ? i + 1 : i;
    } else if (set_began && text[i] == ']' && i > *set_began + 1) {
      set_began.reset();
    } else if (!set_began && text.substr(i, 2) == "(?") {
      throw BadInput("grep -E does not know (?...); for either case write [Ee]rror");
    }
    done += text[i];
  }
  return done;
}

}  // namespace

Pattern::Pattern(std::string_view text) : text_(for_grep(text)) {
  if (contains(text, "\n")) throw BadInput("a pattern matches one line; join alternatives with |");
  if (text.size() > kLongestPattern) throw BadInput(fmt::format("is longer than {} bytes", kLongestPattern));
  auto regex = std::make_unique<regex_t>();
  if (const int error = regcomp(regex.get(), text_.c_str(), REG_EXTENDED | REG_NOSUB)) {
    std::array<char, 200> why{};
    regerror(error, regex.get(), why.data(), why.size());
    throw BadInput(
        fmt::format("\"{}\" is not a regular expression of grep -E: {}", shorten(text), why.data()));
  }
  compiled_ = {regex.release(), [](regex_t* done) {
                 regfree(done);
                 delete done;
               }};
}

bool Pattern::matches(std::string_view line) const {
  std::string text(line);
  std::ranges::replace(text, '\0', ' ');
  return regexec(compiled_.get(), text.c_str(), 0, nullptr, 0) == 0;
}

}  // namespace tpu
