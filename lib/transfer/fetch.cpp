#include "transfer/fetch.h"

#include "base/shell.h"
#include "protocol/requests.h"

namespace tpu {

TransferPlan plan_fetch(const std::string& remote, const fs::path& folder) {
  const fs::path path = without_last_slash(fs::path(from_worker_home(remote)).lexically_normal());
  const bool named = path.has_filename() && path.filename() != "." && path.filename() != "..";
  const std::string name = named ? path.filename().string() : ".";
  return {worker_code({"transfer.sh"}, "require_rsync\nprint_kind " + quote(path.string())),
          [=](const WorkerId& worker, const std::string& kind) {
            // If the path itself is a link, such as "latest", what it leads to is wanted. Links inside stay
            // links.
            const bool is_file = trim(kind) == "file";
            return std::vector<Transfer>{{.direction = Transfer::Direction::fetch,
                                          .local = (fs::absolute(folder) / worker.file_name() / "").string(),
                                          .remote = named ? parent_of(path) : path.string(),
                                          .names = {is_file ? name : name + "/"},
                                          .follow_links = is_file}};
          }};
}

}  // namespace tpu
