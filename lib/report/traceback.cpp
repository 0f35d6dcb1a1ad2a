#include "report/traceback.h"

#include <cstring>

namespace tpu {
namespace {

constexpr std::string_view kHeading = "Traceback (most recent call last):";
constexpr size_t kRecent = 256;
constexpr size_t kLongestTraceback = size_t{64} * 1024;
constexpr UnixMs kLastGasp = 2000;

bool joins_tracebacks(std::string_view text) {
  return contains(text, "another exception occurred:") || contains(text, "cause of the following exception:");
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
      channel_ = chunk.channel;
      time_ = chunk.time;
    }
  }
  recent += bytes.substr(bytes.size() - std::min(bytes.size(), kRecent));
  recent.erase(0, recent.size() - std::min(recent.size(), kRecent));
}

Strings Traceback::lines() const {
  const Strings all = words(text_, "\r\n");
  if (all.empty()) return {};
  // PyTorch puts "[rank1]: " before each line.
  const bool is_prefixed = all.size() > 1 && all[1].starts_with("[rank");
  Strings found = {all[0]};
  bool is_whole = false;
  for (size_t i = 1; i < all.size(); ++i) {
    const std::string line = is_prefixed ? cut(all[i], ' ').second : all[i];
    if (trim(line).empty()) continue;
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

}  // namespace tpu
