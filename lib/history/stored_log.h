#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/chunk.h"
#include "base/files.h"

// One stream of one worker, as the history stores it. Its newest pieces are in a file such as "0.out". Older
// ones are in sealed files, "0.out.FROM-TO", each of which has exactly those bytes of the worker's log. An
// empty one stands for bytes that are not to be asked for again.
namespace tpu {

/// Which part of a stored log is wanted.
struct LogQuery {
  std::optional<int> tail;  ///< At least this many of the last lines, and not many more.
  /// Told, in its place among the chunks, how many bytes are missing.
  std::function<void(std::uint64_t)> on_gap;
  std::uint64_t from = 0;  ///< An offset in the worker's log.
};

/// Pieces that follow one another with no gap.
struct LogSpan {
  std::uint64_t from = 0, to = 0;
  fs::path sealed;                         ///< The file, if it is a sealed one.
  std::shared_ptr<const std::string> own;  ///< Otherwise the content of the file, of which it is `text`.
  std::string_view text;
};

fs::path log_file(const fs::path& run, int rank, Channel channel);
fs::path sealed_file(const fs::path& log, std::uint64_t from, std::uint64_t to);
/// Nothing unless the file is named as a sealed one.
std::optional<LogSpan> parse_sealed_name(const fs::path& file);

/// Up to the first piece that is damaged or cut short, as the last may be after a crash.
std::vector<LogSpan> find_spans(const std::shared_ptr<const std::string>& text);
/// All that is stored of a log, by `from`. They may overlap.
std::vector<LogSpan> spans_of_log(const fs::path& log);

/// How far the log is stored with no gap that a worker could still fill.
std::uint64_t stored_without_gap(const std::vector<LogSpan>& spans);

/// In order, and each byte once.
void read_stored_log(const fs::path& log, Channel channel, const std::function<void(const Chunk&)>& take,
                     const LogQuery& query);

}  // namespace tpu
