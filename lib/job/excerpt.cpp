#include "job/excerpt.h"

#include <fmt/format.h>

#include <queue>
#include <utility>

namespace tpu {
namespace {

constexpr size_t kLongestLine = size_t{1024} * 1024;

/// Calls `take` for each line that `bytes` completes, with the one of `ends` that ends it.
void split_lines(std::string& line, std::string_view bytes, std::string_view ends,
                 const std::function<void()>& take) {
  while (!bytes.empty()) {
    const size_t size =
        std::min(ends.size() == 1 ? bytes.find(ends[0]) : bytes.find_first_of(ends), bytes.size() - 1) + 1;
    line += bytes.substr(0, size);
    bytes.remove_prefix(size);
    // Of a progress bar that never ends its line, the end is what counts.
    if (line.size() > 2 * kLongestLine) line.erase(32, kLongestLine);
    if (ends.find(line.back()) == std::string_view::npos) return;
    take();
    line.clear();
  }
}

}  // namespace

void LineFilter::feed(const Chunk& chunk, const Pattern& pattern, const ChunkReader& take) {
  last_ = {chunk.channel, {}, chunk.offset, chunk.time};
  split_lines(line_, chunk.bytes, contains(chunk.bytes, "\r") ? "\r\n" : "\n", [&] {
    const bool is_return = std::exchange(line_.back(), '\n') == '\r';
    const bool is_in_bar = std::exchange(is_after_return_, is_return) || is_return;
    if (is_in_bar && line_.size() == 1) return;
    if (pattern.matches(std::string_view(line_).substr(0, line_.size() - 1)))
      take({chunk.channel, line_, chunk.offset, chunk.time});
  });
}

void LineFilter::finish(const Pattern& pattern, const ChunkReader& take) {
  if (!line_.empty()) feed({last_.channel, "\n", last_.offset, last_.time}, pattern, take);
}

void MatchReader::feed(const Chunk& chunk, const ChunkReader& take) {
  split_lines(line_, chunk.bytes, "\n", [&] {
    const size_t end = line_.find_first_not_of("0123456789");
    if (line_[end] == ':') {
      undated_.append(line_, end + 1);
      if (undated_.size() > kLongestLine) finish(chunk.channel, take);
    } else {
      take({chunk.channel, undated_, 0, parse_time(trim(std::string_view(line_).substr(end)))});
      undated_.clear();
    }
  });
}

void MatchReader::finish(Channel channel, const ChunkReader& take) {
  take({channel, undated_});
  undated_.clear();
}

void Excerpt::add(size_t index, const Chunk& chunk) {
  Stream& stream = streams_[2 * index + chunk.channel];
  stream.bytes.append(chunk.bytes);
  stream.newlines += static_cast<std::uint64_t>(std::ranges::count(chunk.bytes, '\n'));
  if (!chunk.bytes.empty()) stream.is_mid_line = !chunk.bytes.ends_with('\n');
  // What has no time of its own takes that of what follows.
  const bool extends_last = !stream.moments.empty() && !stream.gaps.contains(stream.moments.back().end) &&
                            (stream.moments.back().time == chunk.time || stream.moments.back().time == 0);
  if (extends_last) stream.moments.pop_back();
  stream.moments.push_back({stream.bytes.size(), chunk.time});
}

void Excerpt::add_gap(size_t index, Channel channel, std::uint64_t size) {
  Stream& stream = streams_[2 * index + channel];
  // Or the halves of two lines would pass for one.
  if (stream.is_mid_line) add(index, {channel, "\n", 0, stream.moments.back().time});
  stream.gaps[stream.bytes.size()] += size;
}

std::int64_t Excerpt::lines_of(size_t index) const {
  std::int64_t lines = 0;
  for (const Channel channel : kChannels) {
    const Stream& stream = streams_[2 * index + channel];
    lines += static_cast<std::int64_t>(stream.newlines) + (stream.is_mid_line ? 1 : 0);
  }
  return lines;
}

std::int64_t Excerpt::keep_last(size_t index, std::int64_t lines) {
  lines_to_skip_[index] = lines_of(index) - lines;
  return std::min(lines, lines_of(index));
}

bool Excerpt::shows_nothing() const {
  for (size_t index = 0; index < lines_to_skip_.size(); ++index) {
    if (lines_of(index) > std::max<std::int64_t>(lines_to_skip_[index], 0)) return false;
  }
  return std::ranges::all_of(streams_, [](const Stream& stream) { return stream.gaps.empty(); });
}

bool Excerpt::show(Site& site, const Workers& workers) const {
  using Next = std::tuple<UnixMs, size_t, size_t>;  // The time, the stream and its moment.
  const auto time_of = [now = unix_now()](const Moment& moment) {
    return moment.time == 0 ? now : moment.time;
  };
  std::priority_queue<Next, std::vector<Next>, std::greater<>> due;
  std::vector<std::int64_t> lines_to_skip = lines_to_skip_;
  for (size_t i = 0; i < streams_.size(); ++i) {
    if (!streams_[i].moments.empty()) due.emplace(time_of(streams_[i].moments[0]), i, 0);
  }
  Observer& observer = site.observer;
  const auto tell_of_gap = [&](size_t i, std::uint64_t at) {
    const auto gap = streams_[i].gaps.find(at);
    if (gap == streams_[i].gaps.end() || lines_to_skip[i / 2] > 0) return;
    observer.on_notice(fmt::format("{} tpu-config: the history is missing {} of {} here",
                                   label_of({workers[i / 2]}), format_bytes(gap->second),
                                   i % 2 == kOut ? "stdout" : "stderr"));
  };
  observer.begin_task(workers, /*shown=*/true);
  while (!due.empty() && !observer.reader_left()) {
    const auto [time, i, moment] = due.top();
    due.pop();
    const Stream& stream = streams_[i];
    std::uint64_t at = moment == 0 ? 0 : stream.moments[moment - 1].end;
    if (at < stream.moments[moment].end) tell_of_gap(i, at);
    while (at < stream.moments[moment].end) {
      const std::string block = stream.bytes.read(at, stream.moments[moment].end - at);
      at += block.size();
      std::string_view bytes = block;
      for (std::int64_t& skip = lines_to_skip[i / 2]; skip > 0 && !bytes.empty();) {
        const size_t end = bytes.find('\n');
        bytes.remove_prefix(std::min(end, bytes.size() - 1) + 1);
        if (end != std::string_view::npos || at == stream.bytes.size()) --skip;
      }
      observer.on_output(i / 2, {static_cast<Channel>(i % 2), bytes, 0, time});
      site.loop.poll();
      while (observer.congested()) site.loop.sleep(Duration(1));
    }
    if (moment + 1 < stream.moments.size()) due.emplace(time_of(stream.moments[moment + 1]), i, moment + 1);
  }
  for (size_t i = 0; i < streams_.size(); ++i) tell_of_gap(i, streams_[i].bytes.size());
  while (observer.finish_task()) site.loop.sleep(Duration(1));
  return !observer.reader_left();
}

}  // namespace tpu
