#include "process/spool.h"

#include <unistd.h>

#include <algorithm>
#include <system_error>

namespace tpu {
namespace {

constexpr size_t kBlock = size_t{16} * 1024;

}  // namespace

void Spool::append(std::string_view text) {
  recent_ += text;
  // Only whole blocks go to the file, so that equal texts are read in equal pieces.
  const size_t whole = recent_.size() / kBlock * kBlock;
  if (whole == 0) return;
  if (!file_) file_ = temporary_file();
  if (const int error = write_all(file_.get(), std::string_view(recent_).substr(0, whole))) {
    throw std::system_error(error, std::generic_category(), "cannot write a temporary file");
  }
  on_disk_ += whole;
  recent_.erase(0, whole);
  if (recent_.capacity() > 4 * kBlock) recent_.shrink_to_fit();
}

std::string Spool::read(std::uint64_t offset, std::uint64_t limit) const {
  if (offset >= on_disk_) return offset < size() ? recent_.substr(offset - on_disk_, limit) : "";
  std::string block(std::min<std::uint64_t>({kBlock, limit, on_disk_ - offset}), '\0');
  if (pread(file_.get(), block.data(), block.size(), static_cast<off_t>(offset)) != std::ssize(block)) {
    throw std::system_error(errno, std::generic_category(), "cannot read back the output");
  }
  return block;
}

bool Spool::operator==(const Spool& other) const {
  if (on_disk_ != other.on_disk_ || recent_ != other.recent_) return false;
  for (std::uint64_t offset = 0; offset < on_disk_; offset += kBlock) {
    if (read(offset) != other.read(offset)) return false;
  }
  return true;
}

}  // namespace tpu
