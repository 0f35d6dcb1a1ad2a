#include "base/ranges.h"

#include <fmt/format.h>

#include "base/errors.h"

namespace tpu {

Indexes parse_ranges(std::string_view text) {
  if (text == "all" || text == "ALL") return {};
  std::set<std::pair<int, int>> ranges;
  for (const std::string& piece : split(text, ',')) {
    const auto [from, to] = cut(trim(piece), '-');
    const auto first = parse_number(from);
    const auto last = contains(piece, "-") ? parse_number(to) : first;
    if (!first || !last || *first > *last || *last >= kMostWorkers) {
      throw BadInput(fmt::format("\"{}\" is not \"all\" or a list such as 0,2-5 of numbers below {}", text,
                                 kMostWorkers));
    }
    ranges.emplace(*first, *last);
  }
  Indexes indexes;
  int next = 0;  // Ranges that overlap are walked once.
  for (const auto& [first, last] : ranges) {
    for (next = std::max(next, first); next <= last; ++next) indexes.insert(indexes.end(), next);
  }
  return indexes;
}

std::string format_ranges(const Indexes& indexes) {
  Strings pieces;
  for (auto at = indexes.begin(); at != indexes.end();) {
    const int first = *at;
    int last = first;
    while (++at != indexes.end() && *at == last + 1) ++last;
    pieces.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  return join(pieces, ",");
}

}  // namespace tpu
