#include "report/line_splitter.h"

#include "base/text.h"

namespace tpu {

void LineSplitter::feed(std::string_view bytes, const Emit& emit) {
  const bool has_returns = bytes.find('\r') != std::string_view::npos;
  while (!bytes.empty()) {
    const size_t end = has_returns ? bytes.find_first_of("\r\n") : bytes.find('\n');
    if (end == std::string_view::npos) return add(bytes, emit);
    const std::string_view text = bytes.substr(0, end);
    if (bytes[end] == '\r') {
      add(text, emit);
      if (!current_.empty()) overwritten_.swap(current_);
      current_.clear();
      in_bar_ = true;
    } else if (current_.empty() && !in_bar_ && text.size() <= longest_) {
      emit(text, true);  // The usual line, which needs no copy.
    } else {
      add(text, emit);
      end_line(emit);
    }
    bytes.remove_prefix(end + 1);
  }
}

void LineSplitter::add(std::string_view text, const Emit& emit) {
  while (current_.size() + text.size() > longest_) {
    const size_t taken = longest_ + 1 - current_.size();
    current_ += text.substr(0, taken);
    text.remove_prefix(taken);
    const std::string_view piece = clip(current_, longest_);
    emit(piece, false);
    current_.erase(0, piece.size());
  }
  current_ += text;
}

void LineSplitter::end_line(const Emit& emit) {
  if (shown_.empty() || visible() != shown_) emit(visible(), true);
  current_.clear();
  overwritten_.clear();
  shown_.clear();
  in_bar_ = false;
}

void LineSplitter::show_progress(const Emit& emit) {
  if (!in_bar_ || visible() == shown_) return;
  shown_ = visible();
  emit(shown_, true);
}

void LineSplitter::finish(const Emit& emit) {
  if (!visible().empty()) end_line(emit);
}

}  // namespace tpu
