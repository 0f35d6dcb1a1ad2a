#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace tpu {

/// Separates a script's bytes from the driver's marks in one stream. A mark is the byte 0x1e, the
/// run's secret token, a few words and the byte 0x1f, and may stand anywhere, split across reads too.
class MarkScanner {
 public:
  struct Piece {
    bool is_mark;
    std::string_view text;  ///< The script's bytes, or the mark's words.
    size_t size;            ///< How much of the stream it took.
  };

  explicit MarkScanner(std::string_view token) : opening_("\x1e" + std::string(token)) {}

  /// Holds back only what may be the start of a mark.
  void feed(std::string_view bytes, const std::function<void(const Piece&)>& take);

 private:
  std::string opening_;
  std::string held_;
};

}  // namespace tpu
