#pragma once

#include <sys/types.h>

#include <map>

#include "history/stored_log.h"
#include "process/descriptor.h"

namespace tpu {

constexpr std::uintmax_t kMostBytesARun = std::uintmax_t{256} << 20U;

/// Adds to the stored logs of one run, beside any other process that does. While it lives, the run is not
/// pruned. What writes throws std::system_error, and leaves the files sound.
class LogWriter {
 public:
  /// The workers share `budget`. Beyond it, the longest log loses what comes after its first part.
  LogWriter(fs::path run, size_t workers, std::uintmax_t budget = kMostBytesARun);

  /// Bytes that are stored already are passed over.
  void add(int rank, const Chunk& chunk);
  /// Notes that the worker has no output to give between these offsets.
  void skip(int rank, Channel channel, std::uint64_t from, std::uint64_t to);

  /// Whether any process has a writer for this run's folder.
  static bool is_open(const fs::path& run);

 private:
  struct Stream {
    fs::path path;
    Descriptor file;
    ino_t inode = 0;
    off_t size = 0;                  ///< Of the file, as far as we have read or written it.
    std::uint64_t from = 0, to = 0;  ///< What the file has of the worker's log.
    std::vector<std::pair<std::uint64_t, std::uint64_t>> sealed;  ///< What other files have, in order.
  };

  Stream& stream_of(int rank, Channel channel);
  void lock();
  static void reopen(Stream& stream);
  static void catch_up(Stream& stream);
  static void seal(Stream& stream);
  /// The first range within [from, to) that is not stored. It is empty if all is.
  static std::pair<std::uint64_t, std::uint64_t> first_missing(const Stream& stream, std::uint64_t from,
                                                               std::uint64_t to);
  void write_piece(Stream& stream, const Chunk& piece);
  void keep_to_budget() const;

  fs::path run_;
  std::uintmax_t budget_;
  std::uintmax_t file_limit_;
  std::uintmax_t unchecked_ = 0;  ///< Written since we last looked at the budget.
  Descriptor in_use_;
  Descriptor lock_;
  bool was_locked_out_ = false;
  std::map<std::pair<int, Channel>, Stream> streams_;
};

}  // namespace tpu
