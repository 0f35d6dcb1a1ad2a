#include "report/log_files.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <cstring>

#include "base/errors.h"

namespace tpu {

LogFiles::LogFiles(const fs::path& folder, const Workers& workers) {
  try {
    fs::create_directories(folder);
    for (const WorkerId& id : workers) {
      for (const Channel channel : kChannels) {
        const fs::path path = folder / (id.file_name() + (channel == kOut ? ".out" : ".err"));
        files_.emplace_back(path, open_file(path, O_WRONLY | O_CREAT | O_TRUNC));
      }
    }
  } catch (const std::system_error& error) {
    throw BadInput(fmt::format("--log_dir: cannot write in {}: {}", folder.string(), error.code().message()));
  }
}

void LogFiles::write(size_t index, Channel channel, std::string_view bytes) {
  const auto& [path, file] = files_[2 * index + channel];
  const int error = write_all(file.get(), bytes);
  if (error != 0 && failure_.empty())
    failure_ = fmt::format("{} is incomplete: {}", path.string(), std::strerror(error));
}

}  // namespace tpu
