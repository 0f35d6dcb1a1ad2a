#include "transfer/freeze.h"

#include <fmt/format.h>

#include <set>

namespace tpu {
namespace {

/// False if it has gone since it was listed. The folder that it goes into must exist.
bool freeze_entry(const fs::path& from, const fs::path& to) {
  try {
    const fs::file_status status = fs::symlink_status(from);
    if (fs::is_directory(status)) {
      fs::create_directory(to);
    } else if (fs::is_symlink(status)) {
      fs::copy_symlink(from, to);
    } else {
      const auto time = fs::last_write_time(from);
      fs::copy_file(from, to);
      fs::last_write_time(to, time);
    }
    return true;
  } catch (const fs::filesystem_error& error) {
    if (error.code() == std::errc::no_such_file_or_directory) return false;
    throw;
  }
}

void freeze_folder(Loop& loop, Upload& upload, const fs::path& copy) {
  fs::create_directory(copy);
  fs::path last_parent;
  std::erase_if(upload.listing.names, [&](const std::string& name) {
    loop.poll();  // For Ctrl-C.
    const fs::path to = copy / name;
    if (to.parent_path() != last_parent) fs::create_directories(last_parent = to.parent_path());
    return !freeze_entry(upload.source / name, to);
  });
  // Modes come last, since a read-only folder takes no files.
  std::set<fs::path> folders = {"."};
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(copy)) {
    if (!entry.is_symlink() && entry.is_directory()) folders.insert(entry.path().lexically_relative(copy));
  }
  for (const fs::path& name : folders) {
    std::error_code gone;
    const fs::perms mode = fs::status(upload.source / name, gone).permissions();
    if (!gone) fs::permissions(copy / name, mode | fs::perms::owner_read | fs::perms::owner_exec);
  }
}

void make_removable(const fs::path& folder) {
  std::error_code error;
  if (!fs::is_directory(fs::symlink_status(folder, error))) return;
  fs::permissions(folder, fs::perms::owner_all, fs::perm_options::add, error);
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator(); entry.increment(error))
    make_removable(entry->path());
}

}  // namespace

void freeze_uploads(Loop& loop, std::vector<Upload>& uploads, const fs::path& folder) {
  for (size_t number = 0; number < uploads.size(); ++number) {
    Upload& upload = uploads[number];
    // Under its own name, which the workers' manifests go by.
    const fs::path copy = fs::absolute(folder) / std::to_string(number) / upload.source.filename();
    try {
      remove_frozen(copy);
      make_private_folder(copy.parent_path());
      if (upload.is_folder) {
        freeze_folder(loop, upload, copy);
      } else if (!freeze_entry(upload.source, copy)) {
        throw BadInput(upload.source.string() + ": no such file; check the path");
      }
    } catch (const fs::filesystem_error& error) {
      throw BadInput(fmt::format("cannot keep a copy of {} for later attempts: {}: {}",
                                 upload.source.string(), error.path1().string(), error.code().message()));
    }
    upload.source = copy;
  }
}

void remove_frozen(const fs::path& folder) noexcept {
  make_removable(folder);
  std::error_code ignored;
  fs::remove_all(folder, ignored);
}

}  // namespace tpu
