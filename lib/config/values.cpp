#include "config/values.h"

#include <fmt/format.h>

#include <regex>

#include "base/errors.h"
#include "base/pattern.h"
#include "base/ranges.h"
#include "base/shell.h"

namespace tpu {
namespace {

/// A name becomes part of a file's, which has 255 bytes.
constexpr size_t kLongestName = 200;

/// Names go into an argv, where one that starts with "-" would pass for a flag.
void require_word(const std::string& value, std::string_view punctuation) {
  check_length(value);
  if (made_of(value, punctuation) && !value.starts_with('-')) return;
  throw BadInput(fmt::format(
      "\"{}\" is not a valid name; use letters, digits and {}, and do not start with -", value, punctuation));
}

}  // namespace

void check_length(const std::string& name) {
  if (name.size() > kLongestName)
    throw BadInput(
        fmt::format("\"{}\" is too long; a name has at most {} characters", shorten(name), kLongestName));
}

void check_name(const std::string& value) {
  require_word(value, "-_.");
}

void check_login(const std::string& value) {
  if (contains(value, "@")) check_name(cut(value, '@').first);
  check_name(without_user(value));
}

void check_project(const std::string& value) {
  require_word(value, "-_.:");
}

void check_command(const std::string& value) {
  if (!value.starts_with('-')) return;
  throw BadInput(
      fmt::format("\"{}\" is not a command; put a command and its options in one pair of quotes", value));
}

void check_ranges(const std::string& value) {
  parse_ranges(value);
}

void check_positive(const std::string& value) {
  if (parse_number(value) == 0U) throw BadInput("must be 1 or more");
}

void check_tpu_type(const std::string& value) {
  if (is_known_type(value)) {
    workers_of_type(value);
    return;
  }
  // A generation newer than this program is for Google to judge.
  check_name(value);
  const auto [family, size] = cut(value, '-');
  const bool is_lower_case = std::ranges::none_of(family, [](char c) { return c >= 'A' && c <= 'Z'; });
  if (!made_of(family, "") || !is_lower_case || parse_number(size).value_or(0) == 0)
    throw BadInput(
        fmt::format("\"{}\" is not a type such as v4-16, v5p-32, v5e-16, v6e-8 or tpu7x-32", value));
}

void check_topology(const std::string& value) {
  const Strings sides = split(value, 'x');
  const auto is_side = [](const std::string& side) {
    const auto chips = parse_number(side).value_or(0);
    return chips >= 1 && chips <= kMostWorkers;
  };
  if ((sides.size() != 2 && sides.size() != 3) || !std::ranges::all_of(sides, is_side))
    throw BadInput(fmt::format("\"{}\" is not a shape such as 4x8 or 4x4x8", shorten(value)));
}

void check_accelerate_version(const std::string& value) {
  accelerate_requirement(value);
}

void check_variable(const std::string& value) {
  const std::string name = cut(value, '=').first;
  // The text is not repeated: it may be a secret that lost its name.
  if (!is_identifier(name)) throw BadInput("write NAME or NAME=VALUE, with letters, digits and _ in NAME");
  if (name.starts_with("TPU_CONFIG_")) throw BadInput(name + " is set by tpu-config; choose another name");
  // bash refuses or overwrites these, so the value would not arrive.
  const Strings taken = words(
      "UID EUID PPID SHELLOPTS BASHOPTS BASHPID BASH_VERSINFO RANDOM SRANDOM SECONDS "
      "LINENO GROUPS EPOCHSECONDS EPOCHREALTIME PWD OLDPWD _");
  if (std::ranges::count(taken, name) != 0) throw BadInput(name + " belongs to bash; choose another name");
}

void check_pattern(const std::string& value) {
  const Pattern checked(value);
}

void check_exclusion(const std::string& value) {
  if (value.starts_with('!')) throw BadInput("a pattern cannot take files back in; use .gitignore for that");
}

void check_worker(const std::string& value) {
  parse_worker(value);
}

std::pair<std::optional<int>, int> parse_worker(const std::string& value) {
  const auto index = [&](const std::string& text) {
    const auto number = parse_number(text).value_or(kMostWorkers);
    if (number >= kMostWorkers)
      throw BadInput(fmt::format("\"{}\" is not one worker, such as 3 or SLICE:3", value));
    return static_cast<int>(number);
  };
  const auto [first, second] = cut(value, ':');
  if (contains(value, ":")) return {index(first), index(second)};
  return {std::nullopt, index(first)};
}

void check_create_flag(const std::string& value) {
  const Strings flags = split_quoted(value);
  if (flags.empty() || !flags.front().starts_with("--"))
    throw BadInput("write one of gcloud's flags, such as --network=mine");
  // With these we could not find, or could not judge, what was made.
  const Strings ours =
      words("--async --zone --project --accelerator-type --node-id --node-count --node-prefix");
  for (const std::string& flag : flags) {
    const std::string name = cut(flag, '=').first;
    if (name == "--type" || name == "--topology")
      throw BadInput("gcloud takes no " + name + " beside a type; use our own --topology with --tpu_type");
    if (std::ranges::count(ours, name) != 0)
      throw BadInput(name + " is for tpu-config to give; see --help_all for its own setting");
  }
}

void check_fetch(const std::string& value) {
  const auto [remote, folder] = split_upload(value);
  if (remote.empty() || folder.empty()) throw BadInput("write REMOTE:DIR, such as project/results:results");
}

void check_forward(const std::string& value) {
  parse_forward(value);
}

std::string without_user(const std::string& login) {
  return contains(login, "@") ? cut(login, '@').second : login;
}

bool is_known_type(const std::string& type) {
  return std::ranges::count(words("v2 v3 v4 v5p v5e v5litepod v6e tpu7x"), cut(type, '-').first) != 0;
}

int workers_of_type(const std::string& type) {
  const auto [family, size_text] = cut(type, '-');
  const auto size = parse_number(size_text).value_or(0);
  if (size > 0 && size <= kMostWorkers * 4UL) {
    const int cores = static_cast<int>(size);
    if (family == "v2" || family == "v3" || family == "v4" || family == "v5p") {
      if (cores % 8 == 0) return cores / 8;
    } else if (family == "tpu7x") {
      if (cores == 2 || cores % 8 == 0) return std::max(cores / 8, 1);
    } else if (family == "v5litepod" || family == "v5e" || family == "v6e") {
      if (cores == 1 || cores % 4 == 0) return cores <= 8 ? 1 : cores / 4;
    }
  }
  throw BadInput(
      fmt::format("\"{}\" is not a known type such as v4-16, v5p-32, v5e-16, v6e-8 or tpu7x-32; for others "
                  "use --num_tpu_hosts",
                  type));
}

Strings accelerate_requirement(const std::string& version) {
  if (version == "latest") return {"accelerate", "-U"};
  if (version == "dev") return {"git+https://github.com/huggingface/accelerate.git"};
  const std::string release = R"(v?\d+(\.\d+)*(\.\*|([-_.]?(a|b|rc|post|dev)\d*)*(\+[a-z0-9.]+)?))";
  const std::string clause = " *(===?|[<>]=?|[~!]=) *" + release + " *";
  if (version.size() <= 100) {  // std::regex recurses once a character.
    if (std::regex_match(version, std::regex(release))) return {"accelerate==" + version};
    if (std::regex_match(version, std::regex(clause + "(," + clause + ")*"))) return {"accelerate" + version};
  }
  throw BadInput(
      fmt::format("\"{}\" is not latest, dev, a version such as 1.2.0 or a range such as >=1.0,<2", version));
}

bool is_recipe_path(const std::string& name) {
  return contains(name, "/") || name.ends_with(".toml");
}

std::pair<std::string, std::string> split_upload(const std::string& value) {
  const size_t colon = value.rfind(':');
  if (colon == std::string::npos) return {value, ""};
  return {value.substr(0, colon), value.substr(colon + 1)};
}

Forward parse_forward(const std::string& value) {
  const auto port = [&](const std::string& text) {
    const auto number = parse_number(text).value_or(0);
    if (number >= 1 && number <= 65535) return static_cast<int>(number);
    throw BadInput(fmt::format("\"{}\" is not a port such as 6006, or LOCAL:PORT such as 16006:6006", value));
  };
  const auto [local, remote] = cut(value, ':');
  return {port(local), port(contains(value, ":") ? remote : local)};
}

}  // namespace tpu
