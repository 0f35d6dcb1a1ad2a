#include "history/log_writer.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "base/digest.h"

namespace tpu {
namespace {

constexpr std::uintmax_t kLargestLogFile = std::uintmax_t{4} << 20U;
/// The budget is looked at each time that this part of it has been written.
constexpr std::uintmax_t kChecksPerBudget = 128;

struct Unlocker {
  int fd;
  ~Unlocker() { flock(fd, LOCK_UN); }
};

[[noreturn]] void fail_to_write(int error, const fs::path& path) {
  throw std::system_error(error, std::generic_category(), "cannot write " + path.string());
}

/// The files of one stream.
struct StreamFiles {
  std::uintmax_t size = 0;
  std::map<std::uint64_t, std::pair<LogSpan, std::uintmax_t>> droppable;  ///< With their sizes, by offset.
  std::map<std::uint64_t, LogSpan> dropped;                               ///< By their ends.
};

/// Leaves an empty file in its place, or extends the one before it. Gives the bytes that this frees.
std::uintmax_t drop_oldest(const fs::path& log, StreamFiles& files) {
  const auto [span, size] = files.droppable.extract(files.droppable.begin()).mapped();
  files.size -= size;
  LogSpan hole = span;
  if (const auto before = files.dropped.extract(span.from)) {
    hole.from = before.mapped().from;
    hole.sealed = sealed_file(log, hole.from, hole.to);
    fs::rename(before.mapped().sealed, hole.sealed);
    fs::remove(span.sealed);
  } else {
    fs::resize_file(span.sealed, 0);
  }
  files.dropped[hole.to] = hole;
  return size;
}

}  // namespace

LogWriter::LogWriter(fs::path run, size_t workers, std::uintmax_t budget)
    : run_(std::move(run)),
      budget_(budget),
      // Each of a worker's two streams keeps its first file and its last, and those must leave room for more.
      file_limit_(std::min<std::uintmax_t>(kLargestLogFile, budget / 8 / std::max<size_t>(workers, 1))),
      in_use_(open_file(run_, O_RDONLY)),
      lock_(open_file(run_ / "lock", O_RDWR | O_CREAT)) {
  flock(in_use_.get(), LOCK_SH | LOCK_NB);
}

bool LogWriter::is_open(const fs::path& run) {
  try {
    const Descriptor folder = open_file(run, O_RDONLY);
    return flock(folder.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  } catch (const std::system_error&) {
    return false;
  }
}

/// Another process that was suspended while it wrote must not hold us up.
void LogWriter::lock() {
  for (int tries = was_locked_out_ ? 1 : 2000;
       flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;) {
    was_locked_out_ = --tries == 0;
    if (was_locked_out_) fail_to_write(EBUSY, run_);
    std::this_thread::sleep_for(Duration(1));
  }
  was_locked_out_ = false;
}

LogWriter::Stream& LogWriter::stream_of(int rank, Channel channel) {
  Stream& stream = streams_[{rank, channel}];
  if (stream.path.empty()) stream.path = log_file(run_, rank, channel);
  return stream;
}

void LogWriter::reopen(Stream& stream) {
  stream = {.path = stream.path};
  Descriptor file = open_file(stream.path, O_RDWR | O_CREAT | O_APPEND);
  for (const LogSpan& span : spans_of_log(stream.path)) {
    if (stream.sealed.empty() || span.from > stream.sealed.back().second)
      stream.sealed.emplace_back(span.from, 0);
    stream.sealed.back().second = std::max(stream.sealed.back().second, span.to);
  }
  struct stat info {};
  fstat(file.get(), &info);
  stream.inode = info.st_ino;
  stream.file = std::move(file);
}

/// Reads what others have done to the file since we last wrote.
void LogWriter::catch_up(Stream& stream) {
  struct stat info {};
  if (!stream.file || stat(stream.path.c_str(), &info) != 0 || info.st_ino != stream.inode ||
      info.st_size < stream.size) {
    reopen(stream);
    fstat(stream.file.get(), &info);
  }
  if (info.st_size == stream.size) return;
  const auto text = std::make_shared<std::string>(static_cast<size_t>(info.st_size - stream.size), '\0');
  if (pread(stream.file.get(), text->data(), text->size(), stream.size) != std::ssize(*text))
    fail_to_write(EIO, stream.path);
  for (const LogSpan& span : find_spans(text)) {
    if (stream.size == 0) stream.from = stream.to = span.from;
    if (span.from != stream.to) {
      // A file whose pieces are out of order cannot be sealed, but can still be read.
      fs::rename(stream.path, stream.path.string() + ".old" + random_hex(6));
      return reopen(stream);
    }
    stream.to = span.to;
    stream.size += std::ssize(span.text);
  }
  // A piece that was cut short would swallow the next.
  if (stream.size < info.st_size && ftruncate(stream.file.get(), stream.size) != 0)
    fail_to_write(errno, stream.path);
}

void LogWriter::seal(Stream& stream) {
  fs::rename(stream.path, sealed_file(stream.path, stream.from, stream.to));
  reopen(stream);
}

std::pair<std::uint64_t, std::uint64_t> LogWriter::first_missing(const Stream& stream, std::uint64_t from,
                                                                 std::uint64_t to) {
  auto stored = stream.sealed;
  const std::pair own(stream.from, stream.to);
  if (own.first < own.second) stored.insert(std::ranges::lower_bound(stored, own), own);
  for (const auto& [first, last] : stored) {
    if (first > from) return {std::min(from, to), std::min(first, to)};
    from = std::max(from, last);
  }
  return {std::min(from, to), to};
}

void LogWriter::write_piece(Stream& stream, const Chunk& piece) {
  if (stream.size > 0 &&
      (piece.offset != stream.to || static_cast<std::uintmax_t>(stream.size) >= file_limit_))
    seal(stream);
  std::string text =
      fmt::format("{} {} {}\n", piece.offset, std::max<UnixMs>(piece.time, 0), piece.bytes.size());
  if (const int error = write_all(stream.file.get(), text += piece.bytes)) {
    std::ignore = ftruncate(stream.file.get(), stream.size);
    fail_to_write(error, stream.path);
  }
  if (stream.size == 0) stream.from = piece.offset;
  stream.to = piece.offset + piece.bytes.size();
  stream.size += std::ssize(text);
  unchecked_ += text.size();
}

void LogWriter::add(int rank, const Chunk& chunk) {
  Stream& stream = stream_of(rank, chunk.channel);
  lock();
  const Unlocker unlocker{lock_.get()};
  catch_up(stream);
  const std::uint64_t end = chunk.offset + chunk.bytes.size();
  for (std::uint64_t at = chunk.offset; at < end;) {
    const auto [from, to] = first_missing(stream, at, end);
    if (from < to)
      write_piece(stream,
                  {chunk.channel, chunk.bytes.substr(from - chunk.offset, to - from), from, chunk.time});
    at = to;
  }
  if (unchecked_ < budget_ / kChecksPerBudget) return;
  unchecked_ = 0;
  keep_to_budget();
}

void LogWriter::skip(int rank, Channel channel, std::uint64_t from, std::uint64_t to) {
  Stream& stream = stream_of(rank, channel);
  lock();
  const Unlocker unlocker{lock_.get()};
  catch_up(stream);
  while (from < to) {
    const auto [first, last] = first_missing(stream, from, to);
    if (first < last) open_file(sealed_file(stream.path, first, last), O_WRONLY | O_CREAT);
    from = last;
  }
  stream.file = Descriptor();
}

void LogWriter::keep_to_budget() const {
  std::map<fs::path, StreamFiles> logs;
  std::uintmax_t total = 0;
  for (const fs::directory_entry& file : fs::directory_iterator(run_)) {
    std::error_code gone;
    const std::uintmax_t size = file.file_size(gone);
    if (gone) continue;
    total += size;
    const auto span = parse_sealed_name(file.path());
    if (!span) continue;
    StreamFiles& files = logs[fs::path(file.path()).replace_extension()];
    files.size += size;
    if (size == 0) files.dropped[span->to] = *span;
    // The start of a log tells what was run, and with which settings.
    if (size > 0 && span->from > 0) files.droppable[span->from] = {*span, size};
  }
  const auto weight = [](const auto& log) { return log.second.droppable.empty() ? 0 : log.second.size; };
  while (total > budget_ - budget_ / kChecksPerBudget) {
    const auto longest = std::ranges::max_element(logs, {}, weight);
    if (longest == logs.end() || weight(*longest) == 0) return;
    total -= drop_oldest(longest->first, longest->second);
  }
}

}  // namespace tpu
