#include "ssh/rsync.h"

#include "base/errors.h"
#include "ssh/rsync_tunnel.h"
#include "ssh/runtime_folder.h"

namespace tpu {
namespace {

/// rsync splits its -e at spaces, so it is given a link whose path has none.
const fs::path& tunnel_link() {
  static const fs::path link = [] {
    fs::path path = scratch_folder() / kTunnelName;
    fs::create_symlink(own_program(), path);
    return path;
  }();
  return link;
}

}  // namespace

fs::path require_rsync() {
  if (const auto path = find_program("rsync")) return *path;
  throw BadInput(
      "rsync is not on this computer's PATH; install it (sudo apt-get install rsync, or brew install rsync)");
}

Command rsync_command(const Transfer& transfer, const fs::path& socket) {
  Strings argv = {
      "rsync",   "-e",        tunnel_link().string(), transfer.follow_links ? "--copy-links" : "--links",
      "--times", "--progress"};
  if (!transfer.list.empty()) append(argv, {"--from0", "--files-from=" + transfer.list.string()});
  if (transfer.by_content) argv.emplace_back("--checksum");
  // The tunnel puts the real path in place of the ".", since rsync's versions differ in how they quote it.
  if (transfer.direction == Transfer::Direction::upload) {
    // Where the worker has a link to a folder, say on a data disk, the link stays.
    append(argv, {"--perms", "--keep-dirlinks", transfer.local, "worker:."});
  } else {
    append(argv, {"--recursive", "--executability", "--safe-links", "worker:.", transfer.local});
  }
  return {argv, {{kTunnelSocket, socket.string()}, {kTunnelPath, transfer.remote}, {"LC_ALL", "C"}}};
}

void TransferProgress::feed(std::string_view output) {
  for (const char c : output) {
    if (c != '\r' && c != '\n') {
      line_ += c;
      continue;
    }
    // "     32,768  45%  1.2MB/s  0:00:01", with "(xfr#3, to-chk=1/9)" after it when the file is whole.
    const Strings parts = words(line_);
    const bool is_progress = parts.size() >= 4 && parts[1].ends_with('%') && parts[2].ends_with("/s");
    if (is_progress)
      moved_.bytes = finished_bytes_ + parse_number(replace_all(parts[0], ",", "")).value_or(0);
    if (is_progress && contains(line_, "(xf")) {
      ++moved_.files;
      finished_bytes_ = moved_.bytes;
    }
    if (line_.starts_with("ignoring unsafe symlink")) ++moved_.links_left_out;
    line_.clear();
  }
}

}  // namespace tpu
