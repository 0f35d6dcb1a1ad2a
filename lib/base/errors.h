#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/text.h"

namespace tpu {

/// The user asked for something that cannot be done, and nothing has run. One problem a line.
struct BadInput : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The TPU is preempted, stopped or not found.
struct PodGone : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Ctrl-C or SIGTERM arrived while no script of ours was running.
struct Interrupted {};

/// Gathers what is wrong with the input, so that the user hears all of it at once.
class Problems {
 public:
  void add(const std::string& where, const std::string& what) {
    std::string message = where.empty() ? what : where + ": " + what;
    if (messages_.size() < kMost && std::ranges::count(messages_, message) == 0) {
      messages_.push_back(std::move(message));
    }
  }

  /// Runs `action` and records the BadInput that it throws, if any.
  template <typename Action>
  void attempt(const std::string& where, Action action) {
    try {
      action();
    } catch (const BadInput& error) {
      for (const std::string& line : split(error.what(), '\n')) add(where, line);
    }
  }

  const Strings& messages() const { return messages_; }
  bool empty() const { return messages_.empty(); }

  void throw_if_any() const {
    if (!empty()) throw BadInput(join(messages_, "\n"));
  }

 private:
  static constexpr size_t kMost = 50;  // Beyond this it is the wrong file, not a list of typos.
  Strings messages_;
};

}  // namespace tpu
