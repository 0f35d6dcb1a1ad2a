#include "run/result.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace tpu {

std::string_view name_of(Status status) {
  constexpr std::array<std::string_view, 6> kNames = {"ok",   "failed",    "unreachable",
                                                      "lost", "timed_out", "stopped"};
  return kNames.at(static_cast<size_t>(status));
}

Result parse_ending(std::string_view text) {
  Strings fields = split(text, ' ');
  fields.resize(std::max<size_t>(fields.size(), 4));
  const std::string& how = fields[0];
  const auto code = parse_number(fields[1]);
  const std::string rest = join({fields.begin() + 4, fields.end()}, " ");

  Result result;
  result.elapsed = Duration(parse_number(fields[2]).value_or(0) & 0xffffffffffU);
  result.log_complete = !contains(fields[3], "c");
  if (how == "exit" && code && *code <= 255) {
    result.status = *code == 0 ? Status::ok : Status::failed;
    result.exit_code = static_cast<int>(*code);
    result.step = rest;
  } else if (how == "stopped" || how == "timed_out") {
    result.status = how == "stopped" ? Status::stopped : Status::timed_out;
    result.step = rest;
  } else if (how == "skipped" || how == "detached") {
    result.status = Status::ok;
    result.skipped = how == "skipped";
    result.detached = how == "detached";
  } else if (how == "refused" || how == "taken") {
    result.name_taken = how == "taken";
    result.status = Status::failed;
    result.trouble.cause = rest;
    result.started = false;
  } else {
    result.trouble.cause =
        how == "vanished"
            ? rest
            : "the run ended without a status: the worker restarted, or our process there was killed";
  }
  if (contains(fields[3], "s")) {
    result.confirmed = false;
    result.trouble.cause = "some of its processes would not end";
  }
  return result;
}

bool PodResult::any(Status status) const {
  return std::ranges::count(workers, status, &Result::status) != 0;
}

bool PodResult::all_ok() const {
  return std::ranges::count(workers, Status::ok, &Result::status) == std::ssize(workers);
}

}  // namespace tpu
