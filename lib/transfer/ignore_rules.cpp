#include "transfer/ignore_rules.h"

#include <fnmatch.h>

#include <span>

namespace tpu {
namespace {

using Parts = std::span<const std::string>;

/// With `or_below`, a match of one of the path's folders counts too.
bool match_parts(Parts pattern, Parts path, bool or_below) {
  if (pattern.empty()) return path.empty() || or_below;
  if (path.empty()) return false;
  if (pattern[0] != "**")
    return fnmatch(pattern[0].c_str(), path[0].c_str(), 0) == 0 &&
           match_parts(pattern.subspan(1), path.subspan(1), or_below);
  // At the end it stands for all that is inside, and elsewhere for any number of folders.
  return pattern.size() == 1 || match_parts(pattern.subspan(1), path, or_below) ||
         match_parts(pattern, path.subspan(1), or_below);
}

/// Whether the pattern can match something inside `folder`.
bool may_match_inside(Parts pattern, Parts folder) {
  if (pattern.empty() || folder.empty() || pattern[0] == "**") return true;
  return fnmatch(pattern[0].c_str(), folder[0].c_str(), 0) == 0 &&
         may_match_inside(pattern.subspan(1), folder.subspan(1));
}

Strings lines_of_ignore_file(const fs::path& file) {
  std::error_code absent;
  return fs::is_regular_file(file, absent) ? split(read_text(file, 16 * kConfigLimit), '\n') : Strings();
}

}  // namespace

void IgnoreRules::add_line(std::string_view line, const std::string& base) {
  if (syntax_ == Syntax::docker) line = trim(line);
  while (line.ends_with(' ') && !line.ends_with("\\ ")) line.remove_suffix(1);
  Rule rule{.base = base.empty() ? "" : base + "/", .is_negated = line.starts_with('!')};
  if (rule.is_negated) line.remove_prefix(1);
  rule.is_for_folders = line.ends_with('/') && syntax_ != Syntax::docker;
  rule.parts = words(line, "/");
  std::erase(rule.parts, ".");
  if (rule.parts.empty()) return;
  if (line.find('/') >= line.size() - 1 && syntax_ != Syntax::docker)
    rule.parts.insert(rule.parts.begin(), "**");
  const auto are_any_depth = [](const std::string& a, const std::string& b) { return a == "**" && b == a; };
  rule.parts.erase(std::unique(rule.parts.begin(), rule.parts.end(), are_any_depth), rule.parts.end());
  rules_.push_back(std::move(rule));
}

void IgnoreRules::add_file(const fs::path& file, const std::string& base) {
  constexpr std::string_view kInclude = "!include:";
  for (const std::string& line : lines_of_ignore_file(file)) {
    if (!line.starts_with('#')) {
      add_line(line, base);
      continue;
    }
    const std::string_view comment = trim(std::string_view(line).substr(1));
    if (syntax_ != Syntax::gcloud || !comment.starts_with(kInclude)) continue;
    // gcloud does not follow the includes of an included file.
    for (const std::string& included :
         lines_of_ignore_file(file.parent_path() / comment.substr(kInclude.size()))) {
      if (!included.starts_with('#')) add_line(included, base);
    }
  }
}

bool IgnoreRules::ignores(const std::string& name, bool is_folder) const {
  if (rules_.empty()) return false;
  const Strings path = words(name, "/");
  const bool is_docker = syntax_ == Syntax::docker;
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) {
    if (!name.starts_with(rule->base) || (rule->is_for_folders && !is_folder)) continue;
    const Parts below = Parts(path).subspan(static_cast<size_t>(std::ranges::count(rule->base, '/')));
    if (is_docker && is_folder && rule->is_negated && may_match_inside(rule->parts, below)) return false;
    if (match_parts(rule->parts, below, is_docker)) return !rule->is_negated;
  }
  return false;
}

bool IgnoreRules::has_catch_all() const {
  return std::ranges::any_of(rules_, [](const Rule& rule) {
    return !rule.is_negated && rule.parts == Strings{"**", "*"};
  });
}

}  // namespace tpu
