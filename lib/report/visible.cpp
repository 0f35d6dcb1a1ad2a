#include "report/visible.h"

#include <fmt/format.h>

namespace tpu {

std::string visible(std::string_view text) {
  std::string shown;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const auto next = static_cast<unsigned char>(i + 1 < text.size() ? text[i + 1] : 0);
    if (byte == '\r' && next == '\n') continue;
    if (byte == 0xC2 && next >= 0x80 && next < 0xA0) {  // The second range of controls, in UTF-8.
      shown += fmt::format("\\u{:04x}", next);
      ++i;
    } else if ((byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7F) {
      shown += fmt::format("\\x{:02x}", byte);
    } else {
      shown += text[i];
    }
  }
  return shown;
}

std::string without_styling(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) != "\x1b[") {
      plain += text[i];
      continue;
    }
    for (i += 2; i < text.size() && text[i] >= ' ' && text[i] < '@';) ++i;
  }
  return plain;
}

}  // namespace tpu
