#include "protocol/replies.h"

#include "base/errors.h"
#include "base/ranges.h"

namespace tpu {

std::string notice_of(const Reply& reply) {
  if (reply.kind == "gap") return "output may be missing here: the worker's disk was full";
  if (reply.kind == "unlogged") return "its log is incomplete, and goes on when its disk has room";
  if (reply.kind == "trimmed") return "the start of its log was removed to save room";
  return "";
}

Reservation parse_reservation(std::string_view data) {
  Reservation reservation;
  for (const std::string& word : words(data)) {
    if (word == "skips") {
      reservation.skips = true;
    } else if (made_of(word, "-")) {
      reservation.namesakes.push_back(word);
    }
  }
  return reservation;
}

std::optional<SilenceReport> parse_silence_report(std::string_view text) {
  const Strings fields = words(text);
  if (fields.size() != 5 || parse_time(fields[2]) == 0) return std::nullopt;
  // Far more than any timeout, and far less than a clock can count.
  constexpr Duration kLongestSilence = std::chrono::years(50);
  try {
    return SilenceReport{.silence = std::min(Duration(parse_time(fields[0])), kLongestSilence),
                         .has_spoken = fields[1] == "1",
                         .timeout = std::min(Duration(parse_time(fields[2])), kLongestSilence),
                         .grace = std::min(Duration(parse_time(fields[3])), kLongestSilence),
                         .workers = parse_ranges(fields[4]).size()};
  } catch (const BadInput&) {
    return std::nullopt;
  }
}

StopReport parse_stop_report(std::string_view text) {
  StopReport report;
  for (const std::string& line : words(text, "\n")) {
    const auto [key, value] = cut(line, ' ');
    if (key == "killed") {
      report.killed = true;
      report.remarks.push_back("needed KILL, after a grace of " +
                               format_duration(Duration(parse_time(value))));
    }
    if (key == "spared") report.remarks.push_back("leaves running " + value);
    if (key == "survivors") report.has_survivors = true;
  }
  return report;
}

}  // namespace tpu
