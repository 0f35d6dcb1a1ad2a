#include "report/traceback.h"

#include <cctype>
#include <cstring>

#include "report/visible.h"

namespace tpu {
namespace {

constexpr std::string_view kHeading = "Traceback (most recent call last):";
constexpr size_t kRecent = 256;
constexpr size_t kLongestTraceback = size_t{64} * 1024;
constexpr UnixMs kLastGasp = 2000;

bool joins_tracebacks(std::string_view text) {
  return contains(text, "another exception occurred:") || contains(text, "cause of the following exception:");
}

/// Each word that has a digit, as 3, rank3 and 0x7f2a do, becomes "#".
std::string without_numbers(const std::string& line) {
  std::string text;
  for (size_t at = 0; at < line.size();) {
    size_t end = at;
    while (end < line.size() && std::isalnum(static_cast<unsigned char>(line[end])) != 0) ++end;
    const std::string word = line.substr(at, std::max<size_t>(end - at, 1));
    text += word.find_first_of("0123456789") == std::string::npos ? word : "#";
    at += word.size();
  }
  return text;
}

}  // namespace

void Traceback::add(const Chunk& chunk) {
  std::string& recent = recent_[chunk.channel];
  const std::string_view bytes = chunk.bytes;
  const bool went_on = chunk.channel == kOut && channel_ == kErr && chunk.time > time_ + kLastGasp;
  if (!text_.empty() && chunk.channel == channel_) text_ += bytes.substr(0, kLongestTraceback);
  if (went_on || text_.size() > kLongestTraceback) text_.clear();

  const auto has_heading = [](std::string_view text) {
    return memmem(text.data(), text.size(), kHeading.data(), kHeading.size()) != nullptr;
  };
  const size_t overlap = std::min(recent.size(), kHeading.size() - 1);
  if (has_heading(bytes) ||
      has_heading(recent.substr(recent.size() - overlap).append(bytes.substr(0, kHeading.size())))) {
    const std::string all = recent + std::string(bytes);
    for (size_t at = recent.size() - overlap; (at = all.find(kHeading, at)) != std::string::npos; ++at) {
      const Strings before = words(all.substr(at - std::min(at, kRecent), std::min(at, kRecent)), "\n");
      const std::string near =
          join({before.end() - std::min<long>(std::ssize(before), 3), before.end()}, "\n");
      // What goes wrong while Python shuts down is not why it did.
      if (!text_.empty() && (joins_tracebacks(near) || contains(near, "Exception ignored"))) continue;
      text_ = all.substr(at, kLongestTraceback);
      const size_t line_end = all.find_last_of("\r\n", at);
      const size_t line_start = line_end == std::string::npos ? 0 : line_end + 1;
      label_ = without_styling(all.substr(line_start, std::min(at - line_start, kRecent)));
      channel_ = chunk.channel;
      time_ = chunk.time;
    }
  }
  recent += bytes.substr(bytes.size() - std::min(bytes.size(), kRecent));
  recent.erase(0, recent.size() - std::min(recent.size(), kRecent));
}

Strings Traceback::lines() const {
  const Strings all = words(without_styling(text_), "\r\n");
  if (all.empty()) return {};
  Strings found = {all[0]};
  bool is_whole = false;
  for (size_t i = 1; i < all.size(); ++i) {
    const std::string line = all[i].substr(all[i].starts_with(label_) ? label_.size() : 0);
    if (trim(line).empty() || line == trim(label_)) continue;
    if (is_whole && joins_tracebacks(line)) {
      is_whole = false;
    } else if (is_whole && !line.starts_with(' ')) {
      break;
    } else if (!line.starts_with(' ') && !line.starts_with(kHeading)) {
      is_whole = true;  // The error itself.
    }
    found.push_back(line);
  }
  return found;
}

Strings Traceback::shape() const {
  Strings all = lines();
  for (std::string& line : all) {
    // A script's temporary folder has another name on each worker.
    line = trim(line).starts_with("File \"") ? line.substr(line.rfind('/') + 1) : without_numbers(line);
  }
  return all;
}

}  // namespace tpu
