#include "transfer/upload_digest.h"

#include <sys/stat.h>

#include "base/digest.h"
#include "transfer/content_cache.h"

namespace tpu {
namespace {

constexpr std::uintmax_t kCheapToRead = std::uintmax_t{16} * 1024 * 1024;

}  // namespace

std::string digest_uploads(Loop& loop, const std::vector<Upload>& uploads, bool at_any_cost) {
  Strings parts;
  std::uintmax_t read = 0;
  for (const Upload& upload : uploads) {
    ContentCache cache({upload.source.string(), "digest"});
    parts.push_back(upload.destination);
    append(parts, upload.listing.names);
    for (const std::string& name : upload.is_folder ? upload.listing.names : Strings{""}) {
      const std::string path = name.empty() ? upload.source.native() : upload.source.native() + "/" + name;
      struct stat info {};
      if (lstat(path.c_str(), &info) != 0) continue;
      std::error_code gone;
      if (S_ISLNK(info.st_mode)) parts.push_back("link " + fs::read_symlink(path, gone).string());
      if (!S_ISREG(info.st_mode)) continue;
      const std::string content = cache.value_of(info, [&] {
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
