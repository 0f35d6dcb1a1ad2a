#include "transfer/fetch.h"

#include <fmt/format.h>

#include "base/shell.h"
#include "protocol/requests.h"

namespace tpu {

TransferPlan plan_fetch(const std::string& remote, const fs::path& folder) {
  const fs::path path = without_last_slash(fs::path(from_worker_home(remote)).lexically_normal());
  const bool named = path.has_filename() && path.filename() != "." && path.filename() != "..";
  // What a pattern matches keeps its place below the last folder that is spelled out.
  fs::path root;
  for (const fs::path& part : path.parent_path()) {
    if (part.string().find_first_of("*?[") != std::string::npos) break;
    root /= part;
  }
  const std::string pattern = (root.empty() ? path : path.lexically_relative(root)).string();
  const std::string calls =
      fmt::format("require_rsync\nprint_wanted {} {} {} {}", quote(named ? parent_of(path) : path.string()),
                  quote(named ? path.filename().string() : "."), quote(root.empty() ? "." : root.string()),
                  quote(pattern));
  return {worker_code({"transfer.sh"}, calls), [folder](const WorkerId& worker, const std::string& findings) {
            const Strings fields =
                words(findings, std::string_view("\0", 1));  // The folder, then names in it.
            std::vector<Transfer> transfers;
            // If a name is itself a link, such as "latest", what it leads to is wanted. Links inside stay
            // links.
            for (const bool files : {true, false}) {
              Transfer transfer{Transfer::Direction::fetch,
                                (fs::absolute(folder) / worker.file_name() / "").string()};
              transfer.follow_links = files;
              for (size_t i = 1; i < fields.size(); ++i) {
                if (fields[i].ends_with('/') != files) transfer.names.push_back(fields[i]);
              }
              if (transfer.names.empty()) continue;
              transfer.remote = fields[0];
              transfers.push_back(transfer);
            }
            return Needs{transfers};
          }};
}

}  // namespace tpu
