#pragma once

#include <fstream>
#include <functional>

#include "base/files.h"

namespace tpu {

/// Writes a tar file that depends only on its members' names, modes and content. Root owns them all.
class Archive {
 public:
  /// Calls `between_blocks` as it copies.
  Archive(fs::path path, std::function<void()> between_blocks);

  /// Adds a file, a link, or a folder without its content; nothing if it has gone.
  /// Throws BadInput if it cannot be read.
  void add(const fs::path& source, const std::string& name);
  /// Throws std::runtime_error if anything could not be written.
  void finish();

 private:
  void add_file(const fs::path& source, const std::string& name, unsigned mode);
  void begin_member(const std::string& name, char type, unsigned mode, std::uintmax_t size,
                    const std::string& target);
  void pad(std::uintmax_t size);

  fs::path path_;
  std::function<void()> between_blocks_;
  std::ofstream file_;
};

}  // namespace tpu
