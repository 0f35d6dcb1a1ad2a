#include "ssh/runtime_folder.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <set>

#include "base/digest.h"
#include "ssh/mux.h"

namespace tpu {
namespace {

constexpr std::string_view kScratchPrefix = "tmp-";

bool is_private_folder(const fs::path& folder) {
  struct stat info {};
  return lstat(folder.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == getuid() &&
         (info.st_mode & 077U) == 0;
}

fs::path make_runtime_folder() {
  // A socket's path may have 86 bytes on macOS, and our names take up to 34.
  constexpr size_t kLongest = 50;
  fs::path folder = folder_from("XDG_RUNTIME_DIR", "/nonexistent") / "tpu-config";
  // ssh reads "%", "$" and spaces in a ControlPath as syntax. After su, the folder is someone else's.
  const bool fits = folder.string().size() <= kLongest && made_of(folder.string(), "/._-");
  struct stat parent {};
  if (!fits || stat(folder.parent_path().c_str(), &parent) != 0 || parent.st_uid != getuid()) {
    folder = fmt::format("/tmp/tpu-config-{}", getuid());
  }
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST)
    throw std::system_error(errno, std::generic_category(), "cannot make " + folder.string());
  if (!is_private_folder(folder)) {
    throw std::runtime_error(fmt::format(
        "{} is not a private folder of yours; remove it, or set XDG_RUNTIME_DIR to one", folder.string()));
  }
  return folder;
}

std::vector<fs::path> entries() {
  return {fs::directory_iterator(runtime_folder()), fs::directory_iterator()};
}

bool names_socket(const fs::path& path) {
  std::error_code ignored;
  return fs::is_socket(path, ignored);
}

void discard(const fs::path& path) {
  std::error_code ignored;  // Another client may have been faster.
  fs::remove_all(path, ignored);
}

bool is_older_than(const fs::path& path, std::chrono::seconds age) {
  std::error_code error;
  const auto written = fs::last_write_time(path, error);
  return !error && fs::file_time_type::clock::now() - written > age;
}

/// Removes the sockets of masters that have ended, and old routes. It wakes every master, so it is left
/// to the runs that are slow anyway: those that need a scratch folder.
void sweep_connections() {
  std::set<std::string> connected;
  std::vector<fs::path> others;
  for (const fs::path& path : entries()) {
    const std::string name = path.filename().string();
    if (names_socket(path) && is_listening(path)) {
      connected.insert(cut(name, '-').first);
    } else if (!name.starts_with(kScratchPrefix)) {
      others.push_back(path);
    }
  }
  for (const fs::path& path : others) {
    const bool in_use = !names_socket(path) && connected.contains(cut(path.filename().string(), '-').first);
    // A young socket may belong to a client that is connecting right now.
    const std::chrono::seconds age = names_socket(path) ? std::chrono::minutes(5) : std::chrono::days(30);
    if (!in_use && is_older_than(path, age)) discard(path);
  }
}

/// Removes those of clients that were killed.
void sweep_scratch_folders() {
  for (const fs::path& path : entries()) {
    const std::string name = path.filename().string();
    const auto pid =
        name.starts_with(kScratchPrefix) ? parse_number(name.substr(kScratchPrefix.size())) : std::nullopt;
    if (pid && kill(static_cast<pid_t>(*pid), 0) != 0) discard(path);
  }
}

}  // namespace

fs::path runtime_folder() {
  static fs::path folder;
  if (is_private_folder(folder)) return folder;
  folder = make_runtime_folder();
  sweep_scratch_folders();
  return folder;
}

std::string read_note(const std::string& name) {
  try {
    return read_or_empty(runtime_folder() / name);
  } catch (const std::runtime_error&) {
    return "";
  }
}

void keep_note(const std::string& name, std::string_view content) {
  try {
    write_file(runtime_folder() / name, content);
  } catch (const std::runtime_error&) {
    drop_note(name);  // What it says is out of date.
  }
}

void drop_note(const std::string& name) {
  try {
    discard(runtime_folder() / name);
  } catch (const std::runtime_error&) {
    return;  // With no folder there is no note.
  }
}

std::string target_prefix(const std::string& target) {
  return digest({target}).substr(0, 10) + "-";
}

fs::path scratch_folder() {
  struct Scratch {
    ~Scratch() { discard(path); }
    fs::path path;
  };
  static Scratch scratch;
  const fs::path path = runtime_folder() / fmt::format("{}{}", kScratchPrefix, getpid());
  if (path != scratch.path) {
    sweep_connections();
    discard(path);
    scratch.path = path;
  }
  fs::create_directory(path);
  return path;
}

size_t close_connections(const std::string& prefix) {
  size_t closed = 0;
  for (const fs::path& path : entries()) {
    const std::string name = path.filename().string();
    if (!name.starts_with(prefix) || name.starts_with(kScratchPrefix)) continue;
    if (names_socket(path) && end_master(path)) ++closed;
    discard(path);
  }
  return closed;
}

}  // namespace tpu
