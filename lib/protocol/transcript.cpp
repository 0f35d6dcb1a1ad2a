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
      pass_on(stream, {channel, piece.text, *stream.offset - piece.size}, listener);
    } else if (stream.data) {
      *stream.data += piece.text;
    }
  });
}

void Transcript::pass_on(Position& stream, Chunk chunk, Listener& listener) {
  for (; !stream.times.empty(); stream.times.pop_front()) {
    const auto [size, time] = stream.times.front();
    if (size <= chunk.offset) continue;
    const std::string_view part = chunk.bytes.substr(0, size - chunk.offset);
    listener.on_chunk({chunk.channel, part, chunk.offset, time});
    if (part.size() == chunk.bytes.size()) return;
    chunk = {chunk.channel, chunk.bytes.substr(part.size()), size};
  }
  listener.on_chunk(chunk);
}

void Transcript::take_frame(Position& stream, std::string_view text, Listener& listener) {
  const auto [kind, rest] = cut(text, ' ');
  if (kind == "data") {
    stream.data = "";
  } else if (kind == "times") {
    stream.times.clear();
    for (const std::string& line : words(std::exchange(stream.data, std::nullopt).value_or(""), "\n")) {
      const auto [size, time] = cut(line, ' ');
      stream.times.emplace_back(parse_number(size).value_or(0), parse_time(time));
    }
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
