#include "job/provenance.h"

#include <unistd.h>

#include "process/capture.h"

namespace tpu {

std::string launcher_name() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const std::string user = environment_value("USER");
  return (user.empty() ? std::to_string(getuid()) : user) + "@" + cut(host.data(), '.').first;
}

std::string git_commit(Loop& loop, const std::vector<Upload>& uploads) {
  if (!find_program("git")) return "";
  const auto folder = std::ranges::find_if(uploads, &Upload::is_folder);
  const Captured head = capture(
      loop, {{"git", "-C", folder == uploads.end() ? "." : folder->source.string(), "rev-parse", "HEAD"}});
  return head.status == 0 ? std::string(trim(head.out)) : "";
}

}  // namespace tpu
