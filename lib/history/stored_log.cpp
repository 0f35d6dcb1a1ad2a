#include "history/stored_log.h"

#include <fmt/format.h>

#include "base/text.h"

namespace tpu {
namespace {

/// So that the end of a long file can be read without the rest.
constexpr size_t kLongestSpan = size_t{64} * 1024;
/// A worker's log has our own frames among the script's bytes. The holes that they leave hide no output.
constexpr std::uint64_t kLongestFrameHole = 1024;

/// Takes digits, and the character `after` them, from the text at `at`.
bool take_number(const char*& at, const char* end, char after, std::uint64_t& number) {
  constexpr std::ptrdiff_t kMostDigits = 18;
  const char* first = at;
  for (number = 0; at != end && *at >= '0' && *at <= '9' && at - first < kMostDigits; ++at)
    number = number * 10 + static_cast<std::uint64_t>(*at - '0');
  return at != first && at != end && *at++ == after;
}

/// Takes a line "OFFSET TIME SIZE" and that many bytes. If they are not all there, `at` stays.
bool take_piece(const char*& at, const char* end, Chunk& piece) {
  const char* next = at;
  std::uint64_t time = 0, size = 0;
  if (!take_number(next, end, ' ', piece.offset) || !take_number(next, end, ' ', time) ||
      !take_number(next, end, '\n', size) || size > static_cast<std::uint64_t>(end - next))
    return false;
  piece.time = static_cast<UnixMs>(time);
  piece.bytes = {next, size};
  at = next + size;
  return true;
}

/// They refer to `span` or to `buffer`.
std::vector<Chunk> pieces_of(const LogSpan& span, Channel channel, std::string& buffer) {
  if (!span.sealed.empty()) buffer = read_or_empty(span.sealed);
  const std::string_view text = span.sealed.empty() ? span.text : buffer;
  std::vector<Chunk> pieces;
  const char* at = text.data();
  for (Chunk piece{channel}; take_piece(at, text.data() + text.size(), piece);) pieces.push_back(piece);
  return pieces;
}

/// An offset before the last `lines` lines. It looks back only so far, as a progress bar never ends its line.
std::uint64_t start_of_tail(const std::vector<LogSpan>& spans, std::uint64_t lines) {
  const std::uint64_t most_bytes = (64 + lines) * 16 * 1024;
  std::uint64_t start = UINT64_MAX, newlines = 0, bytes = 0;
  std::string buffer;
  for (auto span = spans.rbegin(); span != spans.rend(); ++span) {
    const std::vector<Chunk> pieces = pieces_of(*span, kOut, buffer);
    for (auto piece = pieces.rbegin(); piece != pieces.rend(); ++piece) {
      if (piece->offset >= start) continue;
      const std::string_view fresh = piece->bytes.substr(0, start - piece->offset);
      start = piece->offset;
      newlines += static_cast<std::uint64_t>(std::ranges::count(fresh, '\n'));
      bytes += fresh.size();
      if (newlines > lines || bytes > most_bytes) return start;
    }
  }
  return 0;
}

}  // namespace

fs::path log_file(const fs::path& run, int rank, Channel channel) {
  return run / fmt::format("{}.{}", rank, channel == kOut ? "out" : "err");
}

fs::path sealed_file(const fs::path& log, std::uint64_t from, std::uint64_t to) {
  return fmt::format("{}.{}-{}", log.string(), from, to);
}

std::optional<LogSpan> parse_sealed_name(const fs::path& file) {
  const std::string& path = file.native();
  const auto [first, second] = cut(std::string_view(path).substr(path.rfind('.') + 1), '-');
  const auto from = parse_number(first), to = parse_number(second);
  return from && to && *from < *to ? std::optional(LogSpan{*from, *to, file}) : std::nullopt;
}

std::vector<LogSpan> find_spans(const std::shared_ptr<const std::string>& text) {
  std::vector<LogSpan> spans;
  const char* const end = text->data() + text->size();
  const char* at = text->data();
  for (Chunk piece{kOut}; true;) {
    const char* const first = at;
    if (!take_piece(at, end, piece)) return spans;
    LogSpan span{.from = piece.offset, .to = piece.offset + piece.bytes.size(), .own = text};
    for (const char* next = at; static_cast<size_t>(at - first) < kLongestSpan &&
                                take_piece(next, end, piece) && piece.offset == span.to;
         at = next)
      span.to += piece.bytes.size();
    span.text = {first, at};
    spans.push_back(std::move(span));
  }
}

std::vector<LogSpan> spans_of_log(const fs::path& log) {
  const auto scan = [](const fs::path& file) {
    return find_spans(std::make_shared<const std::string>(read_or_empty(file)));
  };
  // First, so that nothing is missed if it is sealed meanwhile.
  std::vector<LogSpan> spans = scan(log);
  const std::string prefix = log.native() + ".";
  std::error_code absent;
  for (const fs::directory_entry& file : fs::directory_iterator(log.parent_path(), absent)) {
    if (!file.path().native().starts_with(prefix)) continue;
    if (const auto sealed = parse_sealed_name(file.path())) {
      spans.push_back(*sealed);
    } else {
      std::ranges::move(scan(file.path()), std::back_inserter(spans));
    }
  }
  std::ranges::stable_sort(spans, {}, &LogSpan::from);
  return spans;
}

std::uint64_t stored_without_gap(const std::vector<LogSpan>& spans) {
  std::uint64_t reached = 0;
  for (const LogSpan& span : spans) {
    if (span.from <= reached) reached = std::max(reached, span.to);
  }
  return reached;
}

void read_stored_log(const fs::path& log, Channel channel, const std::function<void(const Chunk&)>& take,
                     const LogQuery& query) {
  const std::vector<LogSpan> spans = spans_of_log(log);
  std::uint64_t reached =
      query.tail ? start_of_tail(spans, static_cast<std::uint64_t>(*query.tail)) : query.from;
  std::string buffer;
  for (const LogSpan& span : spans) {
    if (span.to <= reached) continue;
    const std::vector<Chunk> pieces = pieces_of(span, channel, buffer);
    if (pieces.empty() && span.from <= reached && span.to - span.from <= kLongestFrameHole) reached = span.to;
    for (Chunk piece : pieces) {
      if (piece.offset + piece.bytes.size() <= reached) continue;
      if (piece.offset > reached && query.on_gap) query.on_gap(piece.offset - reached);
      if (piece.offset < reached)
        piece = {channel, piece.bytes.substr(reached - piece.offset), reached, piece.time};
      take(piece);
      reached = piece.offset + piece.bytes.size();
    }
  }
}

}  // namespace tpu
