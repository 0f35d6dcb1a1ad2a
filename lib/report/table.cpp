#include "report/table.h"

#include <fmt/format.h>

#include "report/visible.h"

namespace tpu {

std::string format_table(const std::vector<Strings>& rows) {
  std::vector<size_t> widths;
  for (const Strings& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], visible(row[i]).size());
  }
  std::string text;
  for (const Strings& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += fmt::format("{:{}}  ", visible(row[i]), widths[i]);
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

}  // namespace tpu
