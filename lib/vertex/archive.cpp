#include "vertex/archive.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstring>

#include "base/errors.h"

namespace tpu {
namespace {

constexpr size_t kTarBlock = 512;
constexpr size_t kTarNameLimit = 100;
constexpr std::uintmax_t kTarSizeLimit = 077777777777;
/// 1 January 2000. With 0, pip could not build a wheel: zip has no dates before 1980.
constexpr unsigned kMemberTime = 946684800;

std::string ustar_header(const std::string& name, char type, unsigned mode, std::uintmax_t size,
                         const std::string& target) {
  std::string block(kTarBlock, '\0');
  const auto put = [&](size_t at, const std::string& text) { text.copy(&block[at], kTarNameLimit); };
  put(0, name);
  put(100, fmt::format("{:07o}", mode));
  put(108, "0000000");
  put(116, "0000000");
  put(124, fmt::format("{:011o}", size > kTarSizeLimit ? 0 : size));
  put(136, fmt::format("{:011o}", kMemberTime));
  put(148, "        ");  // The checksum counts itself as spaces.
  block[156] = type;
  put(157, target);
  put(257, "ustar");
  put(263, "00");
  unsigned sum = 0;
  for (const char byte : block) sum += static_cast<unsigned char>(byte);
  put(148, fmt::format("{:06o}", sum) + '\0');
  return block;
}

/// It starts with its own length, those digits included.
std::string pax_record(std::string_view key, const std::string& value) {
  const std::string rest = fmt::format(" {}={}\n", key, value);
  size_t length = rest.size();
  while (length != rest.size() + std::to_string(length).size()) ++length;
  return std::to_string(length) + rest;
}

}  // namespace

Archive::Archive(fs::path path, std::function<void()> between_blocks)
    : path_(std::move(path)), between_blocks_(std::move(between_blocks)), file_(path_, std::ios::binary) {}

void Archive::add(const fs::path& source, const std::string& name) {
  std::error_code gone;
  const fs::file_status status = fs::symlink_status(source, gone);
  const auto mode = static_cast<unsigned>(status.permissions() & fs::perms::all);
  if (fs::is_symlink(status)) begin_member(name, '2', mode, 0, fs::read_symlink(source).string());
  if (fs::is_directory(status)) begin_member(name + "/", '5', mode, 0, "");
  if (fs::is_regular_file(status)) add_file(source, name, mode);
}

void Archive::add_file(const fs::path& source, const std::string& name, unsigned mode) {
  std::ifstream content(source, std::ios::binary);
  if (!content) throw BadInput(fmt::format("cannot read {}: {}", source.string(), std::strerror(errno)));
  const std::uintmax_t size = fs::file_size(source);
  begin_member(name, '0', mode, size, "");
  std::string block(std::min<std::uintmax_t>(size, kTarBlock * 512), '\0');
  for (std::uintmax_t left = size; left > 0;) {
    const auto wanted = static_cast<std::streamsize>(std::min<std::uintmax_t>(left, block.size()));
    if (!content.read(block.data(), wanted))
      throw BadInput(source.string() + " shrank or failed while it was read; submit again");
    file_.write(block.data(), wanted);
    left -= static_cast<std::uintmax_t>(wanted);
    between_blocks_();
  }
  pad(size);
}

void Archive::begin_member(const std::string& name, char type, unsigned mode, std::uintmax_t size,
                           const std::string& target) {
  std::string overflow;
  if (name.size() > kTarNameLimit) overflow += pax_record("path", name);
  if (target.size() > kTarNameLimit) overflow += pax_record("linkpath", target);
  if (size > kTarSizeLimit) overflow += pax_record("size", std::to_string(size));
  if (!overflow.empty()) {
    file_ << ustar_header("pax", 'x', 0, overflow.size(), "") << overflow;
    pad(overflow.size());
  }
  file_ << ustar_header(name, type, mode, size, target);
}

void Archive::pad(std::uintmax_t size) {
  file_ << std::string((kTarBlock - size % kTarBlock) % kTarBlock, '\0');
}

void Archive::finish() {
  file_ << std::string(2 * kTarBlock, '\0');
  file_.close();
  if (!file_)
    throw std::runtime_error(fmt::format("cannot write {}; make room, or set TMPDIR", path_.string()));
}

}  // namespace tpu
