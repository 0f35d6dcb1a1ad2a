#include "transfer/upload_digest.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <map>

#include "base/digest.h"

namespace tpu {
namespace {

constexpr std::uintmax_t kCheapToRead = std::uintmax_t{16} * 1024 * 1024;

/// The digests of one source's files, so that those that have not changed are not read again.
class DigestCache {
 public:
  explicit DigestCache(const fs::path& source)
      : path_(folder_from("XDG_CACHE_HOME", home_folder() / ".cache") / "tpu-config" /
              digest({source.string()})) {
    for (const std::string& line : words(read_or_empty(path_), "\n")) known_.insert(cut(line, ' '));
  }

  /// Calls `read` if the file is not known as it is now.
  std::string digest_of(const fs::path& file, const struct stat& info,
                        const std::function<std::string()>& read) {
    std::error_code ignored;
    const std::string key = fmt::format("{}:{}:{}:{}", info.st_ino, info.st_size, info.st_ctime,
                                        fs::last_write_time(file, ignored).time_since_epoch().count());
    const auto known = known_.find(key);
    std::string found = known != known_.end() ? known->second : read();
    // A file that has just changed can change again within the same tick of the clock.
    if (!found.empty() && info.st_ctime < std::time(nullptr) - 1) current_[key] = found;
    return found;
  }

  void save() const {
    if (current_ == known_) return;
    std::string text;
    for (const auto& [key, value] : current_) text += fmt::format("{} {}\n", key, value);
    try {
      make_private_folder(path_.parent_path());
      write_file(path_, text);
    } catch (const std::system_error&) {
      // It only saves time.
    }
  }

 private:
  fs::path path_;
  std::map<std::string, std::string> known_;
  std::map<std::string, std::string> current_;
};

}  // namespace

std::string digest_uploads(Loop& loop, const std::vector<Upload>& uploads, bool at_any_cost) {
  Strings parts;
  std::uintmax_t read = 0;
  for (const Upload& upload : uploads) {
    DigestCache cache(upload.source);
    parts.push_back(upload.destination);
    append(parts, upload.listing.names);
    for (const std::string& name : upload.is_folder ? upload.listing.names : Strings{""}) {
      const fs::path path = upload.path_of(name);
      struct stat info {};
      if (lstat(path.c_str(), &info) != 0) continue;
      std::error_code gone;
      if (S_ISLNK(info.st_mode)) parts.push_back("link " + fs::read_symlink(path, gone).string());
      if (!S_ISREG(info.st_mode)) continue;
      const std::string content = cache.digest_of(path, info, [&] {
        read += static_cast<std::uintmax_t>(info.st_size);
        // Between blocks the loop hears Ctrl-C.
        return at_any_cost || read <= kCheapToRead ? digest_file(path, [&] { loop.poll(); }) : "";
      });
      parts.push_back(((info.st_mode & S_IXUSR) != 0 ? "program " : "file ") +
                      (content.empty() ? random_hex(32) : content));
    }
    cache.save();
  }
  return digest(parts);
}

}  // namespace tpu
