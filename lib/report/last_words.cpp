#include "report/last_words.h"

#include <fmt/format.h>

#include "compose/composer.h"
#include "protocol/inspection.h"
#include "report/line_splitter.h"
#include "report/visible.h"

namespace tpu {
namespace {

constexpr size_t kKept = 4096;
constexpr size_t kLongestShown = 300;

}  // namespace

void LastWords::add(const Chunk& chunk) {
  if (chunk.channel == kOut) return keep(chunk);
  std::string own;
  for (std::string_view rest = chunk.bytes; !rest.empty();) {
    const std::string_view part = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    rest.remove_prefix(part.size());
    if (line_start_) {
      *line_start_ += part;
      is_in_stack_line_ = line_start_->starts_with(kStackLinePrefix);
      if (!is_in_stack_line_ && kStackLinePrefix.starts_with(*line_start_)) continue;
      if (!is_in_stack_line_) own += *line_start_;
      line_start_.reset();
    } else if (!is_in_stack_line_) {
      own += part;
    }
    if (part.ends_with('\n')) line_start_ = "";
  }
  if (!own.empty()) keep({kErr, own, chunk.offset, chunk.time});
}

void LastWords::keep(const Chunk& chunk) {
  traceback_.add(chunk);
  const std::string_view bytes = chunk.bytes;
  std::string& text = text_[chunk.channel];
  text += bytes.substr(bytes.size() - std::min(bytes.size(), kKept));
  if (text.size() > 2 * kKept) text.erase(0, text.size() - kKept);
}

Strings LastWords::all_lines(Channel channel) const {
  Strings found;
  const LineSplitter::Emit note = [&](std::string_view line, bool /*whole*/) {
    if (!trim(line).empty()) found.push_back(without_styling(line));
  };
  LineSplitter splitter(3 * kKept);
  splitter.feed(text_[channel], note);
  if (channel == kErr) splitter.feed(line_start_.value_or(""), note);
  splitter.finish(note);
  return found;
}

Strings LastWords::lines() const {
  Strings shown;
  for (const Channel channel : kChannels) {
    Strings found = all_lines(channel);
    for (std::string& line : found) line.erase(std::min(line.find(kFailureNotice), line.size()));
    std::erase(found, "");
    const size_t wanted = channel == kOut ? 3 : 5;
    for (size_t i = found.size() - std::min(found.size(), wanted); i < found.size(); ++i) {
      shown.emplace_back(clip(found[i], kLongestShown));
    }
  }
  return shown;
}

std::optional<std::string> LastWords::failure_place(int status) const {
  const std::string notice = fmt::format("{}{} at ", kFailureNotice, status);
  std::optional<std::string> place;
  for (const Channel channel : kChannels) {  // A list may have sent its stderr to stdout.
    for (const std::string& line : all_lines(channel)) {
      const size_t at = line.find(notice);
      if (at != std::string::npos)
        place = clip(std::string_view(line).substr(at + notice.size()), kLongestShown);
    }
  }
  return place;
}

}  // namespace tpu
