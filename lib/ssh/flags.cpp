#include "ssh/flags.h"

#include <glob.h>

#include "base/files.h"
#include "base/letter_case.h"

namespace tpu {
namespace {

Strings files_matching(std::string pattern) {
  if (pattern.starts_with("~/")) pattern = home_folder() / pattern.substr(2);
  glob_t found{};
  Strings paths;
  if (glob((home_folder() / ".ssh" / pattern).c_str(), 0, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

/// Adds the file, and those that it includes.
void add_config_file(const fs::path& path, Strings& visited, std::string& text) {
  if (std::ranges::count(visited, path.string()) != 0) return;
  visited.push_back(path);
  const std::string content = read_or_empty(path);
  text += content;
  for (const std::string& line : words(content, "\n")) {
    const Strings parts = words(line, " \t\r=\"");
    if (parts.empty() || lower_case(parts.front()) != "include") continue;
    for (size_t i = 1; i < parts.size(); ++i) {
      for (const std::string& included : files_matching(parts[i])) add_config_file(included, visited, text);
    }
  }
}

bool may_forward_agent(const Strings& flags, const std::string& config) {
  const auto is_short_flag = [](const std::string& flag) {
    return flag.starts_with('-') && made_of(flag.substr(1), "") && contains(flag, "A");
  };
  return std::ranges::any_of(flags, is_short_flag) ||
         contains(lower_case(join(flags, " ") + config), "forwardagent");
}

}  // namespace

Strings ssh_flag_words(const ConnectionSpec& connection) {
  return words(join(connection.ssh_flag, " "));
}

std::string ssh_config_text(const Strings& flags) {
  fs::path path = home_folder() / ".ssh/config";
  for (size_t i = 0; i < flags.size(); ++i) {
    if (flags[i].starts_with("-F"))
      path = flags[i] == "-F" && i + 1 < flags.size() ? flags[i + 1] : flags[i].substr(2);
  }
  Strings visited;
  std::string text;
  add_config_file(path, visited, text);
  // A master forwards the agent that it was started with, whoever uses it later.
  return may_forward_agent(flags, text) ? text + environment_value("SSH_AUTH_SOCK") : text;
}

}  // namespace tpu
