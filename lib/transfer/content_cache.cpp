#include "transfer/content_cache.h"

#include <fmt/format.h>

#include "base/digest.h"
#include "base/duration.h"

namespace tpu {

fs::path cache_file(const Strings& key) {
  return folder_from("XDG_CACHE_HOME", home_folder() / ".cache") / "tpu-config" / "uploads" / digest(key);
}

void save_cache_file(const fs::path& file, std::string_view content) {
  constexpr std::chrono::days kLongestUnused{30};
  try {
    const bool is_new = !is_present(file);
    make_private_folder(file.parent_path());
    write_file(file, content);
    if (!is_new) return;
    const auto limit = fs::last_write_time(file) - kLongestUnused;
    for (const fs::directory_entry& other : fs::directory_iterator(file.parent_path())) {
      if (other.last_write_time() < limit) fs::remove(other);
    }
  } catch (const std::system_error&) {
    // It only saves time.
  }
}

ContentCache::ContentCache(const Strings& key) : path_(cache_file(key)), began_(unix_now() / 1000) {
  for (const std::string& line : split(read_or_empty(path_), '\n')) {
    // The ";" shows that the line is whole.
    if (const size_t space = line.find(' '); space != std::string::npos && line.ends_with(';'))
      known_[line.substr(0, space)].value = line.substr(space + 1, line.size() - space - 2);
  }
}

std::string ContentCache::value_of(const struct stat& info, const std::function<std::string()>& read) {
  const std::string key = fmt::format("{}:{}:{}:{}", info.st_ino, info.st_size, info.st_ctime, info.st_mtime);
  if (const auto known = known_.find(key); known != known_.end()) {
    known->second.is_wanted = true;
    return known->second.value;
  }
  std::string value = read();
  // A file that has just changed can change again within the same second.
  if (value.empty() || info.st_ctime >= began_ - 1) return value;
  has_grown_ = true;
  known_[key] = {value, true};
  return value;
}

void ContentCache::save() const {
  if (!has_grown_) return;
  std::string text;
  for (const auto& [key, known] : known_) {
    if (known.is_wanted) text += fmt::format("{} {};\n", key, known.value);
  }
  save_cache_file(path_, text);
}

}  // namespace tpu
