#include "transfer/uploads.h"

#include <fmt/format.h>

#include "base/digest.h"
#include "base/shell.h"
#include "config/values.h"
#include "protocol/requests.h"
#include "transfer/rsync.h"
#include "transfer/upload_files.h"

namespace tpu {
namespace {

/// rsync's usual test misses an edit that keeps the size and falls in the same second. Reading this
/// much costs too little to take that risk.
constexpr std::uintmax_t kMostComparedByContent = std::uintmax_t{64} * 1024 * 1024;

Upload resolve(const std::string& value) {
  auto [source, destination] = is_present(value) ? std::pair(value, std::string()) : split_upload(value);
  if (!is_present(source)) {
    throw BadInput(
        fmt::format("{}: no such file or folder; check the path", source.empty() ? value : source));
  }
  Upload upload{fs::canonical(source), "", fs::is_directory(source)};
  if (!upload.is_folder && !fs::is_regular_file(source))
    throw BadInput(source + ": is neither a file nor a folder");
  const fs::path name = without_last_slash(fs::absolute(source).lexically_normal()).filename();
  fs::path place = destination.empty() ? name : fs::path(from_worker_home(destination));
  if (place.empty()) throw BadInput(source + ": has no name; give SRC:DEST");
  if (!upload.is_folder && (place == "." || !place.has_filename())) place /= name;
  upload.destination = without_last_slash(place.lexically_normal()).string();
  return upload;
}

/// The paths of all that an upload sends.
std::vector<fs::path> contents_of(const Upload& upload) {
  if (!upload.is_folder) return {upload.source};
  std::vector<fs::path> paths;
  for (const std::string& name : upload.files) paths.push_back(upload.source / name);
  return paths;
}

/// The most recently edited files are compared by content, as far as the limit goes.
void add_folder_transfers(const Upload& upload, std::vector<Transfer>& transfers) {
  std::multimap<fs::file_time_type, const std::string*, std::greater<>> newest_first;
  std::map<bool, Strings> by_content = {{true, {}}};
  for (const std::string& name : upload.files) {
    if (fs::is_regular_file(fs::symlink_status(upload.source / name))) {
      newest_first.emplace(fs::last_write_time(upload.source / name), &name);
    } else {
      by_content[true].push_back(name);
    }
  }
  std::uintmax_t room = kMostComparedByContent;
  for (const auto& [time, name] : newest_first) {
    const std::uintmax_t size = fs::file_size(upload.source / *name);
    by_content[size <= room].push_back(*name);
    if (size <= room) room -= size;
  }
  for (auto& [compared, names] : by_content) {
    std::ranges::sort(names);
    transfers.push_back(
        {Transfer::Direction::upload, upload.source.string() + "/", upload.destination, names, compared});
  }
}

/// A manifest belongs to a source's name and a destination, so that one upload into a folder never makes
/// another's files look stale.
std::string manifest_name(const Upload& upload) {
  return digest({upload.source.filename().string(), upload.destination});
}

}  // namespace

std::vector<Upload> resolve_uploads(const Strings& values, const std::string& origin, Problems& problems) {
  std::vector<Upload> uploads;
  for (const std::string& value : values) {
    problems.attempt(origin, [&] { uploads.push_back(resolve(value)); });
  }
  return uploads;
}

void list_uploads(Loop& loop, std::vector<Upload>& uploads) {
  Problems problems;
  for (Upload& upload : uploads) {
    require_rsync();
    problems.attempt(upload.source.string(), [&] {
      try {
        if (upload.is_folder) upload.files = list_upload(loop, upload.source);
      } catch (const fs::filesystem_error& error) {
        throw BadInput(fmt::format("cannot read {}: {}", error.path1().string(), error.code().message()));
      }
    });
  }
  problems.throw_if_any();
}

std::string digest_uploads(const std::vector<Upload>& uploads) {
  Strings parts;
  for (const Upload& upload : uploads) {
    parts.push_back(upload.destination);
    append(parts, upload.files);
    for (const fs::path& path : contents_of(upload)) {
      const fs::file_status status = fs::symlink_status(path);
      if (fs::is_symlink(status)) parts.push_back("link " + fs::read_symlink(path).string());
      if (!fs::is_regular_file(status)) continue;
      const bool executable = (status.permissions() & fs::perms::owner_exec) != fs::perms::none;
      parts.push_back((executable ? "program " : "file ") + digest_file(path));
    }
  }
  return digest(parts);
}

TransferPlan plan_uploads(const std::vector<Upload>& uploads, bool delete_stale) {
  std::string calls = "require_rsync\n";
  std::vector<Transfer> transfers;
  std::map<std::pair<std::string, std::string>, Strings> manifests;
  for (const Upload& upload : uploads) {
    if (upload.is_folder) {
      const auto mode = static_cast<unsigned>(fs::status(upload.source).permissions() & fs::perms::all);
      calls += fmt::format("make_folder {} -m {:o}\n", quote(upload.destination), mode | 0700U);
      append(manifests[{manifest_name(upload), upload.destination}], upload.files);
      add_folder_transfers(upload, transfers);
    } else {
      calls += fmt::format("make_folder {}\n", quote(parent_of(upload.destination)));
      transfers.push_back({Transfer::Direction::upload,
                           upload.source.string(),
                           upload.destination,
                           {},
                           fs::file_size(upload.source) <= kMostComparedByContent});
    }
  }
  for (const auto& [key, files] : manifests) {
    calls += fmt::format("track_upload {} {} {} || exit\n", key.first, quote_worker_path(key.second),
                         quote_all(files));
  }
  return {errand_request("transfer.sh", calls, {{"delete", delete_stale ? "1" : ""}}),
          [transfers](const WorkerId& /*worker*/, const std::string& /*findings*/) { return transfers; }};
}

Strings manifest_names(const std::vector<Upload>& uploads) {
  Strings names;
  for (const Upload& upload : uploads) {
    if (upload.is_folder) names.push_back(manifest_name(upload));
  }
  return names;
}

}  // namespace tpu
