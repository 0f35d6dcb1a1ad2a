#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/channel.h"
#include "protocol/frames.h"
#include "protocol/result.h"

namespace tpu {

/// How far a worker's two streams have been read, across sessions, so that no byte is lost or doubled.
class Transcript {
 public:
  using Reader = std::function<void(Channel, std::string_view)>;

  explicit Transcript(std::string token) : token_(std::move(token)) {}

  /// A new session: all before its begin frames is the noise of start-up files.
  void start_session();
  /// Passes on the script's own bytes.
  void feed(Channel channel, std::string_view bytes, const Reader& reader);

  /// Where a new session should resume; nothing until the first has said where it began.
  std::optional<std::uint64_t> offset(Channel channel) const { return streams_[channel].offset; }
  /// Whether the worker has made the run's record and awaits our "go".
  bool ready() const { return ready_; }
  bool session_has_begun() const { return streams_[kOut].begun || streams_[kErr].begun; }
  /// What an end frame said, on either stream.
  const std::optional<Result>& ending() const { return ending_; }
  bool complete() const { return streams_[kOut].ended && streams_[kErr].ended; }

 private:
  struct Position {
    std::optional<FrameScanner> scanner;
    std::optional<std::uint64_t> offset;
    bool begun = false;
    bool ended = false;
  };
  void take_frame(Position& stream, std::string_view words);

  std::string token_;
  std::array<Position, 2> streams_;
  std::optional<Result> ending_;
  bool ready_ = false;
};

}  // namespace tpu
