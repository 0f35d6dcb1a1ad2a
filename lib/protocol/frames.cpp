#include "protocol/frames.h"

#include <utility>

namespace tpu {

void FrameScanner::feed(std::string_view bytes, const std::function<void(const Piece&)>& take) {
  constexpr size_t kLongestWords = 2048;
  std::string joined;
  if (!held_.empty()) bytes = joined = std::exchange(held_, "").append(bytes);
  const auto pass = [&](size_t size) {
    if (size > 0) take({false, bytes.substr(0, size), size});
    bytes.remove_prefix(size);
  };
  for (size_t at = 0; (at = bytes.find('\x1e', at)) != std::string_view::npos;) {
    const std::string_view rest = bytes.substr(at);
    if (!std::string_view(opening_).starts_with(rest.substr(0, opening_.size()))) {
      ++at;
      continue;
    }
    const std::string_view words = rest.substr(std::min(opening_.size(), rest.size()), kLongestWords);
    const size_t end = words.find_first_of("\x1e\x1f");
    if (end == std::string_view::npos && words.size() < kLongestWords) {
      held_ = rest;
      return pass(at);
    }
    // Not closed: a log was cut in the middle of it, or it only looked like one.
    if (end == std::string_view::npos || words[end] != '\x1f') {
      ++at;
      continue;
    }
    pass(std::exchange(at, 0));
    const size_t size = opening_.size() + end + 1;
    take({true, words.substr(0, end), size});
    bytes.remove_prefix(size);
  }
  pass(bytes.size());
}

}  // namespace tpu
