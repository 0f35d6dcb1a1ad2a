#pragma once

#include "base/chunk.h"
#include "base/worker_id.h"
#include "history/history.h"
#include "process/descriptor.h"

namespace tpu {

/// --log_dir: each worker's exact bytes. DIR/WORKER.out has those of the latest run. Each attempt and setup
/// of a kept job also has a folder in DIR/attempts/, which may be written in any number of sittings.
class LogFiles {
 public:
  explicit LogFiles(fs::path folder) : folder_(std::move(folder)) {}

  /// For the output of these workers. `run` is null for an excerpt. `history`, if there is one, gives what an
  /// attempt's files lack. Throws BadInput if the files cannot be made.
  void open(const Workers& workers, const RunRecord* run, const History* history);
  void close() { streams_.clear(); }

  /// Empties a worker's files, once. Until it has something to say, an earlier run's logs stay.
  void begin(size_t index);
  void write(size_t index, const Chunk& chunk);
  /// The first write that failed; empty if none did.
  const std::string& failure() const { return failure_; }

 private:
  struct Stream {
    int rank = 0;
    fs::path path;
    Descriptor latest;
    fs::path kept;              ///< In the attempt's folder, if there is one.
    std::uint64_t reached = 0;  ///< How far that has the worker's log.
    std::uint64_t skipped = 0;  ///< How much of that was no output, or never came.
    bool has_begun = false;
  };

  void set_aside_setup();
  void resume(Stream& stream, Channel channel);
  void append(Stream& stream, Chunk chunk);
  void write_to(const Descriptor& file, const fs::path& path, std::string_view bytes);
  void note_failure(const fs::path& path, const std::error_code& error);

  fs::path folder_;
  RunRecord run_;  ///< Its id is empty for an excerpt.
  const History* history_ = nullptr;
  std::vector<Stream> streams_;             ///< Each worker's stdout, then its stderr.
  std::map<fs::path, std::string> run_in_;  ///< The run that we have written into each of DIR's own files.
  UnixMs latest_start_ = 0;
  std::string failure_;
};

}  // namespace tpu
