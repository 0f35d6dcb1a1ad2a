#pragma once

#include <sys/stat.h>

#include <ctime>
#include <functional>
#include <unordered_map>

#include "base/files.h"
#include "base/text.h"

// Files in the user's cache folder. They only save time, so nothing here fails.
namespace tpu {

fs::path cache_file(const Strings& key);
/// A new file pushes out those that have not been written for a month.
void save_cache_file(const fs::path& file, std::string_view content);

/// What was worked out from the content of each file of one source, so that those that have not changed are
/// not read again.
class ContentCache {
 public:
  explicit ContentCache(const Strings& key);

  /// Calls `read` if the file is not known as it is now. An empty value is not kept.
  std::string value_of(const struct stat& info, const std::function<std::string()>& read);
  /// Keeps the values that were asked for.
  void save() const;

 private:
  struct Known {
    std::string value;
    bool is_wanted = false;
  };

  fs::path path_;
  std::time_t began_;
  std::unordered_map<std::string, Known> known_;
  bool has_grown_ = false;
};

}  // namespace tpu
