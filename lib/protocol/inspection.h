#pragma once

#include "protocol/records.h"

// The answers of inspect.sh and stacks.sh.
namespace tpu {

/// One worker of a run, just now. What is empty does not apply, or could not be read.
struct Vitals {
  WorkerRecord record;
  std::optional<Duration> silent;
  std::optional<std::uint64_t> cpu_percent;  ///< Of one core.
  std::optional<std::uint64_t> memory_bytes;
  std::optional<std::uint64_t> free_bytes;
  std::string last_line;
};

Vitals parse_vitals(const WorkerRecord& record, std::string_view answer, const std::string& token);

/// Begins each line of the stacks that a worker adds to a run's stderr before a guard ends it.
constexpr std::string_view kStackLinePrefix = "py-spy| ";

struct Stack {
  int pid = 0;
  std::string text;  ///< Without what differs between processes that are at the same place.
  bool failed = false;
};

/// Nothing if the worker has a Python but no py-spy.
std::optional<std::vector<Stack>> parse_stacks(std::string_view answer);

}  // namespace tpu
