#include "report/log_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstring>

#include "base/errors.h"

namespace tpu {

LogFiles::LogFiles(const fs::path& folder, const Workers& workers) : begun_(workers.size()) {
  try {
    fs::create_directories(folder);
    for (const WorkerId& id : workers) {
      for (const Channel channel : kChannels) {
        const fs::path path = folder / (id.file_name() + (channel == kOut ? ".out" : ".err"));
        files_.emplace_back(path, open_file(path, O_WRONLY | O_CREAT));
      }
    }
  } catch (const std::system_error& error) {
    throw BadInput(fmt::format("--log_dir: cannot write in {}: {}", folder.string(), error.code().message()));
  }
}

void LogFiles::begin(size_t index) {
  if (begun_[index]) return;
  begun_[index] = true;
  // It fails only for what is no plain file, such as a pipe, which has nothing to empty.
  for (const Channel channel : kChannels)
    std::ignore = ftruncate(files_[2 * index + channel].second.get(), 0);
}

void LogFiles::write(size_t index, const Chunk& chunk) {
  begin(index);
  const auto& [path, file] = files_[2 * index + chunk.channel];
  const int error = write_all(file.get(), chunk.bytes);
  if (error != 0 && failure_.empty())
    failure_ = fmt::format("{} is incomplete: {}", path.string(), std::strerror(error));
}

}  // namespace tpu
