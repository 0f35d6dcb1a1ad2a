#include "run/transcript.h"

#include "base/text.h"

namespace tpu {

void Transcript::start_session() {
  for (Position& stream : streams_) {
    stream.scanner.emplace(token_);  // What the old one held back was not counted, and comes again.
    stream.begun = false;
  }
}

void Transcript::feed(Channel channel, std::string_view bytes, const Output& output) {
  Position& stream = streams_[channel];
  stream.scanner->feed(bytes, [&](const MarkScanner::Piece& piece) {
    if (stream.begun) *stream.offset += piece.size;  // End marks are in the log too.
    if (piece.is_mark) {
      take_mark(stream, piece.text);
    } else if (stream.begun) {
      output(channel, piece.text);
    }
  });
}

void Transcript::take_mark(Position& stream, std::string_view words) {
  const auto [kind, rest] = cut(words, ' ');
  if (kind == "ready") {
    ready_ = true;
  } else if (kind == "begin") {
    stream.begun = true;
    stream.offset = parse_number(rest).value_or(0);
  } else if (kind == "end") {
    // The disk may fill between two reports of the same end.
    const bool log_was_complete = !ending_ || ending_->log_complete;
    const Result said = parse_ending(rest);
    if (!ending_) ending_ = said;
    ending_->log_complete = said.log_complete && log_was_complete;
    // The other stream has told the status, but the rest of this one is gone with the record.
    if (said.status == Status::lost) ending_->output_complete = false;
    stream.ended = true;
  }
}

}  // namespace tpu
