#include "protocol/occupants.h"

#include <fmt/format.h>

#include "protocol/requests.h"

namespace tpu {
namespace {

/// A process chooses its own name, and ours is not the only user.
std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, '?');
  return text;
}

void add_once(Strings& list, const std::string& entry) {
  if (std::ranges::count(list, entry) == 0) list.push_back(entry);
}

}  // namespace

std::string occupants_request(const std::string& job_id, const std::string& notice) {
  return errand_request(
      worker_code({"occupants.sh"}, "print_occupants", {{"job", job_id}, {"notice", notice}}));
}

Occupants parse_occupants(std::string_view answer) {
  Occupants occupants;
  for (const std::string& line : words(answer, "\n")) {
    const auto [kind, rest] = cut(printable(line), ' ');
    const auto [first, second] = cut(rest, ' ');
    const std::string process = fmt::format("{} (pid {})", second, first);
    if (kind == "holder") add_once(occupants.chip_holders, process);
    if (kind == "shell") ++occupants.shells;
    if (kind == "run")
      occupants.other_users_runs.push_back(second.empty() ? first : fmt::format("{} ({})", first, second));
    // One with no name ended while it was being looked at.
    if (kind == "leftover" && !second.empty() && std::ranges::count(occupants.chip_holders, process) == 0)
      add_once(occupants.leftovers, process);
  }
  return occupants;
}

}  // namespace tpu
