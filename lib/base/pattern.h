#pragma once

#include <regex.h>

#include <memory>
#include <string>
#include <string_view>

namespace tpu {

/// A regular expression as `grep -E` reads it, so that a worker and this computer agree on what matches.
class Pattern {
 public:
  /// \d and \D are taken too. Throws BadInput, also for Perl's forms that grep would misread.
  explicit Pattern(std::string_view text);

  /// For grep -E.
  const std::string& text() const { return text_; }
  bool matches(std::string_view line) const;

 private:
  std::string text_;
  std::shared_ptr<regex_t> compiled_;
};

}  // namespace tpu
