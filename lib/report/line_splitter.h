#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace tpu {

/// Turns one stream's bytes into the lines that a terminal would be left showing: of text that "\r"
/// overwrites, only the last state counts.
class LineSplitter {
 public:
  /// `whole` is false for a piece of a line that is longer than the limit.
  using Emit = std::function<void(std::string_view text, bool whole)>;

  explicit LineSplitter(size_t longest) : longest_(longest) {}

  void feed(std::string_view bytes, const Emit& emit);
  /// Emits a progress bar's latest state, if it has changed.
  void show_progress(const Emit& emit);
  /// Emits a last line that has no newline.
  void finish(const Emit& emit);

 private:
  void add(std::string_view text, const Emit& emit);
  void end_line(const Emit& emit);
  const std::string& visible() const { return current_.empty() ? overwritten_ : current_; }

  size_t longest_;
  std::string current_;      ///< Since the last "\r" or "\n".
  std::string overwritten_;  ///< What stood there before the last "\r".
  std::string shown_;
  bool in_bar_ = false;
};

}  // namespace tpu
