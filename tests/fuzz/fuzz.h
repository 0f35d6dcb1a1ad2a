#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string_view>
#include <vector>

// What the libFuzzer targets share. Each is one file that defines `check`.
namespace tpu {

/// Aborts if the parser breaks a promise on this input.
void check(std::string_view input);

inline void require(bool kept, const char* promise) {
  if (kept) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

/// Arbitrary numbers that depend on the input alone, so that a finding repeats.
class Dice {
 public:
  explicit Dice(std::string_view input) : state_(std::hash<std::string_view>()(input)) {}

  size_t below(size_t limit) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return (state_ >> 33U) % limit;
  }

  /// `bytes`, as reads from a pipe might deliver them.
  std::vector<std::string_view> chunks(std::string_view bytes) {
    const size_t longest = 1 + below(1 + bytes.size() / 4);
    std::vector<std::string_view> found;
    for (; !bytes.empty(); bytes.remove_prefix(found.back().size())) {
      found.push_back(bytes.substr(0, 1 + below(longest)));
    }
    return found;
  }

 private:
  std::uint64_t state_;
};

}  // namespace tpu

// Defined here, since a target is a single file.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  tpu::check({data, size});
  return 0;
}
