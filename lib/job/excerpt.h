#pragma once

#include <array>

#include "base/pattern.h"
#include "job/site.h"
#include "process/spool.h"

namespace tpu {

using ChunkReader = std::function<void(const Chunk&)>;

/// Passes on the whole lines of one stream that match. Each state of a progress bar counts as a line.
class LineFilter {
 public:
  void feed(const Chunk& chunk, const Pattern& pattern, const ChunkReader& take);
  /// Judges a last line that has no newline.
  void finish(const Pattern& pattern, const ChunkReader& take);

 private:
  std::string line_;
  Chunk last_{};
  bool is_after_return_ = false;
};

/// Reads one stream of what excerpt.sh sends for a pattern, and passes on the lines with their times.
class MatchReader {
 public:
  void feed(const Chunk& chunk, const ChunkReader& take);
  /// Passes on, with no time, the lines that still wait for theirs.
  void finish(Channel channel, const ChunkReader& take);

 private:
  std::string line_;
  std::string undated_;
};

/// Parts of the workers' logs, gathered so that they can be shown in the order in which they were written.
class Excerpt {
 public:
  explicit Excerpt(size_t workers) : streams_(2 * workers), lines_to_skip_(workers) {}

  /// Throws std::system_error if there is no room.
  void add(size_t index, const Chunk& chunk);
  /// So many bytes are missing before what is added next.
  void add_gap(size_t index, Channel channel, std::uint64_t size);
  /// Leaves out all but so many of a worker's last lines, and says how many it has now.
  std::int64_t keep_last(size_t index, std::int64_t lines);
  bool shows_nothing() const;
  /// Gives it to the observer, as a task of its own. False if the reader left.
  bool show(Site& site, const Workers& workers) const;

 private:
  /// The bytes up to `end` were there at `time`.
  struct Moment {
    std::uint64_t end;
    UnixMs time;
  };
  struct Stream {
    Spool bytes;
    std::vector<Moment> moments;
    std::uint64_t newlines = 0;
    bool is_mid_line = false;
    std::map<std::uint64_t, std::uint64_t> gaps;  ///< Their sizes, by their places in `bytes`.
  };

  std::int64_t lines_of(size_t index) const;

  std::vector<Stream> streams_;  ///< Each worker's stdout, then its stderr.
  std::vector<std::int64_t> lines_to_skip_;
};

}  // namespace tpu
