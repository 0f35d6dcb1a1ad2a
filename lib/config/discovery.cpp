#include "config/discovery.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/accelerate_file.h"

namespace tpu {

std::vector<fs::path> discover_files() {
  std::vector<fs::path> paths = {
      accelerate_default_config(),
      folder_from("XDG_CONFIG_HOME", home_folder() / ".config") / "tpu-config/config.toml",
      kProjectConfig,
  };
  std::erase_if(paths, [](const fs::path& path) { return !is_present(path); });
  return paths;
}

std::optional<fs::path> find_in_parents() {
  std::error_code ignored;
  std::optional<fs::path> nearest;
  fs::path up;
  for (fs::path folder = fs::current_path(ignored);
       !is_present(folder / ".git") && !fs::equivalent(folder, home_folder(), ignored);) {
    if (folder == folder.parent_path()) return std::nullopt;  // We are in neither.
    folder = folder.parent_path();
    up /= "..";
    if (!nearest && is_present(up / kProjectConfig)) nearest = up / kProjectConfig;
  }
  struct stat info {};
  if (nearest && stat(nearest->c_str(), &info) == 0 && info.st_uid != getuid()) {
    throw BadInput(
        fmt::format("{0} belongs to another user; to use it, add: --config_file {0}", nearest->string()));
  }
  return nearest;
}

}  // namespace tpu
