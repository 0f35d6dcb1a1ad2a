#include "run/transfers.h"

#include <fmt/format.h>

#include "base/digest.h"
#include "base/shell.h"
#include "config/values.h"
#include "run/programs.h"
#include "run/upload_files.h"
#include "ssh/runtime_folder.h"

namespace tpu {
namespace {

/// rsync's usual test misses an edit that keeps the size and falls in the same second. Reading this
/// much costs too little to take that risk.
constexpr std::uintmax_t kMostComparedByContent = std::uintmax_t{64} * 1024 * 1024;

fs::path without_last_slash(const fs::path& path) {
  return path.has_filename() ? path : path.parent_path();
}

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

/// A leading "/", which rsync drops, keeps a name that starts with "#" or ";" from being a comment.
fs::path write_list(const Strings& names) {
  std::string text;
  for (const std::string& name : names) text.append("/").append(name) += '\0';
  fs::path path = scratch_folder() / random_hex(8);
  write_file(path, text);
  return path;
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
    transfers.push_back({Transfer::Direction::upload, upload.source.string() + "/", upload.destination,
                         write_list(names), compared});
  }
}

std::string parent_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path().string() : ".";
}

}  // namespace

std::vector<Upload> resolve_uploads(const Settings& settings, Problems& problems) {
  std::vector<Upload> uploads;
  for (const std::string& value : settings.upload) {
    problems.attempt(settings.origin("upload"), [&] { uploads.push_back(resolve(value)); });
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

void add_uploads(const std::vector<Upload>& uploads, bool delete_stale, Task& task) {
  std::string calls = "require_rsync\n";
  // A manifest belongs to a source's name and a destination, so that one upload into a folder
  // never makes another's files look stale.
  std::map<std::pair<std::string, std::string>, Strings> manifests;
  for (const Upload& upload : uploads) {
    if (upload.is_folder) {
      const auto mode = static_cast<unsigned>(fs::status(upload.source).permissions() & fs::perms::all);
      calls += fmt::format("make_folder {} -m {:o}\n", quote(upload.destination), mode | 0700U);
      append(manifests[{upload.source.filename().string(), upload.destination}], upload.files);
      add_folder_transfers(upload, task.transfers);
    } else {
      calls += fmt::format("make_folder {}\n", quote(parent_of(upload.destination)));
      task.transfers.push_back({Transfer::Direction::upload,
                                upload.source.string(),
                                upload.destination,
                                {},
                                fs::file_size(upload.source) <= kMostComparedByContent});
    }
  }
  Strings names;
  for (const auto& [key, files] : manifests) {
    names.push_back(digest({key.first, key.second}));
    calls += fmt::format("track_upload {} {} {} || exit\n", names.back(), quote_worker_path(key.second),
                         quote_all(files));
  }
  task.preparation = errand_program("transfer.sh", calls, assignments({{"delete", delete_stale ? "1" : ""}}));
  task.program.insert(0, assignments({{"uploaded", join(names, " ")}}));
}

Task fetch_task(const Settings& settings, const std::string& remote, const fs::path& folder) {
  const fs::path path = without_last_slash(fs::path(from_worker_home(remote)).lexically_normal());
  const bool named = path.has_filename() && path.filename() != "." && path.filename() != "..";
  Task task = errand_task(settings, "");
  task.preparation = errand_program("transfer.sh", "require_rsync\nprint_kind " + quote(path.string()));
  // If the path itself is a link, such as "latest", what it leads to is wanted. Links inside stay links.
  const std::string name = named ? path.filename().string() : ".";
  Transfer transfer{Transfer::Direction::fetch, fs::absolute(folder).string(),
                    named ? parent_of(path) : path.string()};
  for (const std::string kind : {"file", "folder"}) {
    transfer.list = write_list({kind == "folder" ? name + "/" : name});
    transfer.follow_links = kind == "file";
    transfer.only_for = kind;
    task.transfers.push_back(transfer);
  }
  return task;
}

}  // namespace tpu
