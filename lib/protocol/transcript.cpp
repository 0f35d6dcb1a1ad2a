#include "protocol/transcript.h"

#include "base/text.h"

namespace tpu {

void Transcript::start_session() {
  for (Position& stream : streams_) {
    stream.scanner.emplace(token_);  // What the old one held back was not counted, and comes again.
    stream.begun = false;
  }
}

void Transcript::feed(Channel channel, std::string_view bytes, const Reader& reader) {
  Position& stream = streams_[channel];
  stream.scanner->feed(bytes, [&](const FrameScanner::Piece& piece) {
    if (stream.begun) *stream.offset += piece.size;  // End frames are in the log too.
    if (piece.is_frame) {
      take_frame(stream, piece.text);
    } else if (stream.begun) {
      reader(channel, piece.text);
    }
  });
}

void Transcript::take_frame(Position& stream, std::string_view words) {
  const auto [kind, rest] = cut(words, ' ');
  if (kind == "ready") {
    ready_ = true;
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
  }
}

}  // namespace tpu
