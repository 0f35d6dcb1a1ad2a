#pragma once

#include <string>

namespace tpu {

/// Hears what is going on, for a person who waits. The folders that decide things print nothing themselves.
class Narrator {
 public:
  virtual ~Narrator() = default;
  virtual void on_notice(const std::string& line) = 0;
  /// What only --verbose shows.
  virtual void on_detail(const std::string& line) = 0;
  /// What we are waiting for just now; it replaces the last.
  virtual void on_waiting(const std::string& text) = 0;
};

}  // namespace tpu
