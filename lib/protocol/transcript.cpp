#include "protocol/transcript.h"

#include <utility>

#include "base/text.h"

namespace tpu {

void Transcript::start_session() {
  for (Position& stream : streams_) {
    stream.scanner.emplace(token_);  // What the old one held back was not counted, and comes again.
    stream.begun = false;
    stream.data.reset();
  }
}

void Transcript::feed(Channel channel, std::string_view bytes, Listener& listener) {
  Position& stream = streams_[channel];
  stream.scanner->feed(bytes, [&](const FrameScanner::Piece& piece) {
    if (stream.begun) *stream.offset += piece.size;  // After "begin", frames are in the log too.
    if (piece.is_frame) {
      take_frame(stream, piece.text, listener);
    } else if (stream.begun) {
      listener.on_chunk({channel, piece.text, *stream.offset - piece.size});
    } else if (stream.data) {
      *stream.data += piece.text;
    }
  });
}

void Transcript::take_frame(Position& stream, std::string_view words, Listener& listener) {
  const auto [kind, rest] = cut(words, ' ');
  if (kind == "data") {
    stream.data = "";
  } else if (kind == "begin") {
    stream.begun = true;
    stream.offset = parse_number(rest).value_or(0);
  } else if (kind == "end") {
    const Result said = parse_ending(rest);
    if (!ending_) ending_ = said;
    // The disk may fill between two reports of the same end.
    if (said.output == Output::log_cut) ending_->output = said.output;
    // The other stream has told the status, but the rest of this one is gone with the record.
    if (said.is<Lost>() && ending_->output == Output::whole) ending_->output = Output::end_not_fetched;
    stream.ended = true;
  } else {
    listener.on_reply({kind, rest, std::exchange(stream.data, std::nullopt).value_or("")});
  }
}

}  // namespace tpu
