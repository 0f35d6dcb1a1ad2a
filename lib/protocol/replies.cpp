#include "protocol/replies.h"

#include "base/duration.h"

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
