#include "protocol/result.h"

#include <fmt/format.h>

#include <array>

#include "base/text.h"

namespace tpu {
namespace {

constexpr std::array<std::string_view, 5> kHaltCauses = {"stopped", "timed_out", "stalled", "matched",
                                                         "input_cut"};

struct StatusOf {
  Status operator()(Lost /*lost*/) const { return Status::lost; }
  Status operator()(Exited exited) const { return exited.code == 0 ? Status::ok : Status::failed; }
  Status operator()(Skipped /*skipped*/) const { return Status::ok; }
  Status operator()(Detached /*detached*/) const { return Status::ok; }
  Status operator()(Halted halted) const {
    if (halted.cause == Halted::Cause::stopped) return Status::stopped;
    return halted.cause == Halted::Cause::timed_out || halted.cause == Halted::Cause::stalled
               ? Status::timed_out
               : Status::failed;
  }
  Status operator()(NotStarted unstarted) const {
    if (unstarted.cause == NotStarted::Cause::unreachable) return Status::unreachable;
    return unstarted.cause == NotStarted::Cause::stopped ? Status::stopped : Status::failed;
  }
};

}  // namespace

std::string_view name_of(Status status) {
  constexpr std::array<std::string_view, 6> kNames = {"ok",   "failed",    "unreachable",
                                                      "lost", "timed_out", "stopped"};
  return kNames.at(static_cast<size_t>(status));
}

std::string_view name_of(Halted::Cause cause) {
  return kHaltCauses.at(static_cast<size_t>(cause));
}

bool Result::was_kept_from_starting(NotStarted::Cause cause) const {
  return is<NotStarted>() && std::get<NotStarted>(ending).cause == cause;
}

Status Result::status() const {
  return std::visit(StatusOf(), ending);
}

std::optional<int> Result::exit_code() const {
  return is<Exited>() ? std::optional(std::get<Exited>(ending).code) : std::nullopt;
}

bool Result::may_be_running() const {
  if (const auto* halted = std::get_if<Halted>(&ending)) return halted->fate == Halted::Fate::unconfirmed;
  return is<Lost>() && std::get<Lost>(ending).may_be_running;
}

Result parse_ending(std::string_view text) {
  Strings fields = split(text, ' ');
  fields.resize(std::max<size_t>(fields.size(), 4));
  const std::string& how = fields[0];
  const auto code = parse_number(fields[1]);
  const auto [flags, ended_at] = cut(fields[3], '@');
  const std::string rest = join({fields.begin() + 4, fields.end()}, " ");
  const auto* halt = std::ranges::find(kHaltCauses, how);

  Result result;
  result.elapsed = Duration(parse_time(fields[2]));
  result.ended_at = parse_time(ended_at);
  result.signalled = contains(flags, "t");
  if (contains(flags, "c")) result.output = Output::log_cut;
  if (halt != kHaltCauses.end() && contains(flags, "n")) {
    result.ending = NotStarted{NotStarted::Cause::stopped};
  } else if (halt != kHaltCauses.end()) {
    Halted halted{static_cast<Halted::Cause>(halt - kHaltCauses.begin())};
    if (halted.cause == Halted::Cause::stalled)
      result.trouble.cause = "the whole pod was silent for all of --stall_timeout";
    if (halted.cause == Halted::Cause::matched)
      result.trouble.cause = "--fail_on matched" + (rest.empty() ? "" : ": " + rest);
    if (halted.cause == Halted::Cause::input_cut) result.trouble.cause = "its input was cut short";
    if (contains(flags, "k")) halted.fate = Halted::Fate::killed;
    if (contains(flags, "s")) {
      halted.fate = Halted::Fate::unconfirmed;
      result.trouble.cause = "some of its processes would not end";
    }
    result.ending = halted;
    result.step = rest;
  } else if (how == "exit" && code && *code <= 255) {
    result.ending = Exited{static_cast<int>(*code)};
    result.step = rest;
  } else if (how == "skipped") {
    result.ending = Skipped();
  } else if (how == "detached") {
    result.ending = Detached();
  } else if (how == "refused" || how == "taken") {
    result.ending = NotStarted{how == "taken" ? NotStarted::Cause::name_taken : NotStarted::Cause::refused};
    result.trouble.cause = rest;
  } else if (how == "lapsed") {
    result.trouble.cause = "it has not started there, and the client that launched it is out of touch";
  } else {
    result.ending = Lost{contains(flags, "s")};
    result.trouble.cause =
        how == "vanished"
            ? rest
            : "the run ended without a status: the worker restarted, or our process there was killed";
  }
  return result;
}

std::string format_ending(const Result& result) {
  std::string how = result.is<Exited>() ? "exit" : (result.is<Skipped>() ? "skipped" : "lost");
  if (const auto* halted = std::get_if<Halted>(&result.ending)) how = name_of(halted->cause);
  if (result.is<NotStarted>()) how = result.status() == Status::failed ? "refused" : "stopped";
  return fmt::format("{} {} {} -{}{}@{}", how, result.exit_code().value_or(0), result.elapsed.count(),
                     result.is<NotStarted>() ? "n" : "", result.needed_kill() ? "k" : "", result.ended_at);
}

std::string outcome_name(const Result& result) {
  if (result.is<Skipped>()) return "skipped";
  if (result.status() == Status::failed && result.exit_code())
    return fmt::format("exit {}", *result.exit_code());
  return replace_all(name_of(result.status()), "_", " ");
}

}  // namespace tpu
