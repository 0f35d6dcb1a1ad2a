#pragma once

#include <array>
#include <deque>
#include <optional>

#include "base/chunk.h"
#include "protocol/frames.h"
#include "protocol/replies.h"
#include "protocol/result.h"

namespace tpu {

/// How far a worker's two streams have been read, across sessions, so that no byte is lost or doubled.
class Transcript {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    /// The script's own bytes.
    virtual void on_chunk(const Chunk& chunk) = 0;
    virtual void on_reply(const Reply& reply) = 0;
  };

  explicit Transcript(std::string token) : token_(std::move(token)) {}

  /// Makes the first session start there, and not at the top.
  void skip_to(const std::array<std::uint64_t, 2>& offsets) {
    for (const Channel channel : kChannels) streams_[channel].offset = offsets[channel];
  }

  /// A new session: all before its begin frames is replies, and the noise of start-up files.
  void start_session();
  void feed(Channel channel, std::string_view bytes, Listener& listener);

  /// Where a new session should resume; nothing until the first has said where it began.
  std::optional<std::uint64_t> offset(Channel channel) const { return streams_[channel].offset; }
  bool session_has_begun() const { return streams_[kOut].begun || streams_[kErr].begun; }
  /// What an end frame said, on either stream.
  const std::optional<Result>& ending() const { return ending_; }
  bool complete() const { return streams_[kOut].ended && streams_[kErr].ended; }

 private:
  struct Position {
    std::optional<FrameScanner> scanner;
    std::optional<std::uint64_t> offset;
    std::optional<std::string> data;                     ///< Since a "data" frame.
    std::deque<std::pair<std::uint64_t, UnixMs>> times;  ///< The log had this size at that time.
    bool begun = false;
    bool ended = false;
  };
  static void pass_on(Position& stream, Chunk chunk, Listener& listener);
  void take_frame(Position& stream, std::string_view text, Listener& listener);

  std::string token_;
  std::array<Position, 2> streams_;
  std::optional<Result> ending_;
};

}  // namespace tpu
