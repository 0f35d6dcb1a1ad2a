#include "transfer/fingerprint.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <boost/crc.hpp>
#include <set>

namespace tpu {
namespace {

/// Size and time miss an edit that keeps the size and falls in the same second. Reading this much costs
/// too little to take that risk.
constexpr std::uintmax_t kMostComparedByContent = std::uintmax_t{64} * 1024 * 1024;

/// As POSIX defines cksum.
std::uint32_t cksum(const std::string& bytes) {
  boost::crc_optimal<32, 0x04C11DB7, 0, 0xFFFFFFFF, false, false> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  for (size_t size = bytes.size(); size != 0; size >>= 8U) crc.process_byte(static_cast<unsigned char>(size));
  return crc.checksum();
}

Entry look_at(const Upload& upload, const std::string& name) {
  const fs::path path = upload.path_of(name);
  struct stat info {};
  // One that has gone since it was listed matches nothing, and rsync passes over it.
  if (lstat(path.c_str(), &info) != 0) return {name, "gone"};
  std::error_code gone;
  if (S_ISLNK(info.st_mode)) return {name, "l" + fs::read_symlink(path, gone).string()};
  const unsigned mode = info.st_mode & 07777U;
  if (S_ISDIR(info.st_mode)) return {name, fmt::format("d{:o}", mode)};
  return {name, fmt::format("f{:o}:{}/{}", mode, info.st_mtime, info.st_size), mode, info.st_mtime,
          static_cast<std::uintmax_t>(info.st_size)};
}

/// The most recently edited files are compared by content, as far as the limit goes.
void add_checksums(const Upload& upload, std::vector<Entry>& entries) {
  std::vector<Entry*> files;
  for (Entry& entry : entries) {
    if (entry.is_file()) files.push_back(&entry);
  }
  std::ranges::stable_sort(files, std::greater(), &Entry::time);
  std::uintmax_t room = kMostComparedByContent;
  for (Entry* file : files) {
    file->by_content = file->size <= room;
    if (!file->by_content) continue;
    room -= file->size;
    file->fingerprint += fmt::format(":{}", cksum(read_or_empty(upload.path_of(file->name))));
  }
}

}  // namespace

Entries take_fingerprints(const Upload& upload) {
  Entries entries;
  std::set<std::string> folders;
  for (const std::string& name : upload.is_folder ? upload.listing.names : Strings{""}) {
    Entry entry = look_at(upload, name);
    if (entry.fingerprint.starts_with('d')) entry = {name + "/"};
    for (size_t end = 0; (end = entry.name.find('/', end + 1)) != std::string::npos;)
      folders.insert(entry.name.substr(0, end));
    entries.all.push_back(std::move(entry));
  }
  entries.listed = entries.all.size();
  add_checksums(upload, entries.all);
  for (const std::string& folder : folders) entries.all.push_back(look_at(upload, folder));
  return entries;
}

}  // namespace tpu
