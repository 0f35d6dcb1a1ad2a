#include <fmt/format.h>

#include <map>
#include <set>

#include "base/digest.h"
#include "base/shell.h"
#include "protocol/requests.h"
#include "transfer/uploads.h"

namespace tpu {
namespace {

/// rsync's usual test misses an edit that keeps the size and falls in the same second. Reading this
/// much costs too little to take that risk.
constexpr std::uintmax_t kMostComparedByContent = std::uintmax_t{64} * 1024 * 1024;

/// A manifest belongs to a source's name and a destination, so that one upload into a folder never makes
/// another's files look stale.
std::string manifest_name(const Upload& upload) {
  return digest({upload.source.filename().string(), upload.destination});
}

/// The most recently edited files are compared by content, as far as the limit goes. A file may have gone
/// since it was listed.
std::vector<Transfer> folder_transfers(const Upload& upload) {
  std::multimap<fs::file_time_type, const std::string*, std::greater<>> newest_first;
  std::map<bool, Strings> by_content = {{true, {}}};
  std::error_code gone;
  for (const std::string& name : upload.listing.names) {
    if (fs::is_regular_file(fs::symlink_status(upload.source / name, gone))) {
      newest_first.emplace(fs::last_write_time(upload.source / name, gone), &name);
    } else {
      by_content[true].push_back(name);
    }
  }
  std::uintmax_t room = kMostComparedByContent;
  for (const auto& [time, name] : newest_first) {
    const std::uintmax_t size = fs::file_size(upload.source / *name, gone);
    by_content[size <= room].push_back(*name);
    if (size <= room) room -= size;
  }
  std::vector<Transfer> transfers;
  for (auto& [compared, names] : by_content) {
    std::ranges::sort(names);
    transfers.push_back(
        {Transfer::Direction::upload, upload.source.string() + "/", upload.destination, names, compared});
  }
  return transfers;
}

/// What one folder on the worker gets from the sources of one name.
struct Tree {
  Strings files;  ///< An empty folder ends in "/".
  std::set<std::string> folders;

  void add(const Upload& upload) {
    for (const std::string& name : upload.listing.names) {
      std::error_code gone;
      files.push_back(fs::is_directory(fs::symlink_status(upload.source / name, gone)) ? name + "/" : name);
      for (size_t end = 0; (end = files.back().find('/', end + 1)) != std::string::npos;)
        folders.insert(files.back().substr(0, end));
    }
  }
};

/// Gives the files below a link of the worker's their own rsync, to where the link leads.
void follow_link(const std::string& name, const std::string& target, std::vector<Transfer>& transfers,
                 const std::string& root) {
  const std::string folder = root + name + "/";
  for (size_t i = 0, count = transfers.size(); i < count; ++i) {
    if (!transfers[i].local.ends_with('/') || !folder.starts_with(transfers[i].local)) continue;
    const std::string prefix = folder.substr(transfers[i].local.size());
    Transfer below{Transfer::Direction::upload, folder, target, {}, transfers[i].by_content};
    std::erase_if(transfers[i].names, [&](const std::string& file) {
      if (file.starts_with(prefix)) below.names.push_back(file.substr(prefix.size()));
      return (file + "/").starts_with(prefix);
    });
    if (!below.names.empty()) transfers.push_back(below);
  }
}

}  // namespace

TransferPlan plan_uploads(const std::vector<Upload>& uploads, bool delete_stale) {
  std::string calls = "require_rsync\n";
  std::vector<std::vector<Transfer>> transfers;  // By upload.
  std::map<std::string, Tree> trees;             // By manifest.
  for (const Upload& upload : uploads) {
    if (upload.is_folder) trees[manifest_name(upload)].add(upload);
  }
  for (const Upload& upload : uploads) {
    if (upload.is_folder) {
      const auto mode = static_cast<unsigned>(fs::status(upload.source).permissions() & fs::perms::all);
      const Tree& tree = trees[manifest_name(upload)];
      calls += fmt::format("make_folder {} -m {:o}\nfiles=({}) folders=({})\ntrack_upload {} {} {} || exit\n",
                           quote(upload.destination), mode | 0700U, quote_all(tree.files),
                           quote_all({tree.folders.begin(), tree.folders.end()}), transfers.size(),
                           manifest_name(upload), quote_worker_path(upload.destination));
      transfers.push_back(folder_transfers(upload));
    } else {
      calls += fmt::format("make_folder {}\n", quote(parent_of(upload.destination)));
      transfers.push_back({{Transfer::Direction::upload,
                            upload.source.string(),
                            upload.destination,
                            {},
                            fs::file_size(upload.source) <= kMostComparedByContent}});
    }
  }
  const auto transfers_for = [transfers](const WorkerId& /*worker*/, const std::string& findings) {
    auto own = transfers;
    for (const std::string& line : words(findings, "\n")) {
      const Strings fields = words(line);  // "link", the upload, the link, its target
      const auto upload = fields.size() == 4 && fields[0] == "link" ? parse_number(fields[1]) : std::nullopt;
      if (upload && *upload < own.size())
        follow_link(from_hex(fields[2]), from_hex(fields[3]), own[*upload], transfers[*upload].front().local);
    }
    std::vector<Transfer> all;
    for (const auto& some : own) all.insert(all.end(), some.begin(), some.end());
    return all;
  };
  return {worker_code({"transfer.sh"}, calls, {{"delete", delete_stale ? "1" : ""}}), transfers_for};
}

Strings manifest_names(const std::vector<Upload>& uploads) {
  Strings names;
  for (const Upload& upload : uploads) {
    if (upload.is_folder) names.push_back(manifest_name(upload));
  }
  return names;
}

}  // namespace tpu
