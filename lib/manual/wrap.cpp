#include "manual/wrap.h"

#include "base/text.h"

namespace tpu {

std::string wrap(std::string line, std::string_view text, size_t indent, size_t width) {
  std::string done;
  for (const std::string& word : words(text)) {
    if (line.size() > indent && line.size() + 1 + word.size() > width) {
      done += line + "\n";
      line.clear();
    }
    line.resize(line.size() > indent ? line.size() + 1 : indent, ' ');
    line += word;
  }
  return done + line + "\n";
}

}  // namespace tpu
