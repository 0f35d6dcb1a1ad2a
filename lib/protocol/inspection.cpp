#include "protocol/inspection.h"

#include "base/text.h"
#include "protocol/frames.h"

namespace tpu {

Vitals parse_vitals(const WorkerRecord& record, std::string_view answer, const std::string& token) {
  Vitals vitals{record};
  const size_t tail = std::min(answer.find("tail\n"), answer.size());
  for (const std::string& line : words(answer.substr(0, tail), "\n")) {
    const auto [key, value] = cut(line, ' ');
    if (key == "silent_ms") vitals.silent = Duration(parse_time(value));
    if (key == "cpu_percent") vitals.cpu_percent = parse_number(value).value_or(0);
    if (key == "memory_bytes") vitals.memory_bytes = parse_number(value);
    if (key == "free_bytes") vitals.free_bytes = parse_number(value);
  }
  std::string text;
  FrameScanner(token).feed(answer.substr(std::min(tail + 5, answer.size())),
                           [&](const FrameScanner::Piece& piece) {
                             if (!piece.is_frame) text += piece.text;
                           });
  for (const std::string& line : words(text, "\r\n")) {
    if (!trim(line).empty()) vitals.last_line = line;
  }
  return vitals;
}

std::optional<std::vector<Stack>> parse_stacks(std::string_view answer) {
  std::vector<Stack> stacks;
  for (const std::string& line : words(answer, "\n")) {
    if (line == "no py-spy") return std::nullopt;
    if (line.starts_with("process ")) {
      stacks.push_back({static_cast<int>(parse_number(cut(line, ' ').second).value_or(0) & 0x7fffffffU)});
    } else if (stacks.empty() || line.starts_with("Process ") || line.starts_with("Python v")) {
      continue;  // The first has the command line, which may hold a secret.
    } else if (line == "py-spy failed") {
      stacks.back().failed = true;
    } else if (line.starts_with("Thread ")) {
      const std::string name = cut(line, ':').second;
      stacks.back().text += "Thread" + name + "\n";
    } else if (line.starts_with(' ') || !stacks.back().text.empty() || contains(line, "rror") ||
               contains(line, "enied")) {
      stacks.back().text += line + "\n";
    }
  }
  return stacks;
}

}  // namespace tpu
