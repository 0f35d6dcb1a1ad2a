#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace tpu {

/// Separates a script's bytes from the driver's frames in one stream. A frame is the byte 0x1e, the
/// run's secret token, a few words and the byte 0x1f, and may stand anywhere, split across reads too.
class FrameScanner {
 public:
  struct Piece {
    bool is_frame;
    std::string_view text;  ///< The script's bytes, or the frame's words.
    size_t size;            ///< How much of the stream it took.
  };

  explicit FrameScanner(std::string_view token) : opening_("\x1e" + std::string(token)) {}

  /// Holds back only what may be the start of a frame.
  void feed(std::string_view bytes, const std::function<void(const Piece&)>& take);

 private:
  std::string opening_;
  std::string held_;
};

}  // namespace tpu
