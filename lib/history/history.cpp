#include "history/history.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "base/digest.h"
#include "base/errors.h"
#include "process/descriptor.h"

namespace tpu {
namespace {

using nlohmann::json;

constexpr std::uint64_t kHistoryFormat = 1;
constexpr size_t kMostRuns = 200;
constexpr std::uintmax_t kMiB = std::uintmax_t{1} << 20U;
constexpr std::uintmax_t kMostBytes = 1024 * kMiB;
constexpr std::uintmax_t kMostBytesARun = 256 * kMiB;
constexpr const char* kEntryName = "run.json";

void require_known_format(const fs::path& root) {
  if (parse_number(trim(read_or_empty(root / "format"))).value_or(0) > kHistoryFormat)
    throw BadInput(fmt::format("a later tpu-config wrote {}; upgrade this one", root.string()));
}

std::vector<fs::path> folders_in(const fs::path& parent) {
  std::vector<fs::path> found;
  std::error_code ignored;  // Another client may be pruning.
  for (const fs::directory_entry& entry : fs::directory_iterator(parent, ignored)) {
    if (entry.is_directory(ignored)) found.push_back(entry.path());
  }
  return found;
}

void prune(const fs::path& root) {
  std::error_code ignored;
  std::multimap<fs::file_time_type, fs::path, std::greater<>> newest_first;
  for (const fs::path& pod : folders_in(root)) {
    for (const fs::path& run : folders_in(pod / "runs"))
      newest_first.emplace(fs::last_write_time(run, ignored), run);
  }
  size_t count = 0;
  std::uintmax_t bytes = 0;
  for (const auto& [time, run] : newest_first) {
    for (const fs::directory_entry& file : fs::directory_iterator(run, ignored)) {
      const std::uintmax_t size = file.file_size(ignored);
      if (!ignored) bytes += size;
    }
    if (++count > kMostRuns || bytes > kMostBytes) fs::remove_all(run, ignored);
  }
}

json to_json(const PastRun& past) {
  const RunRecord& run = past.run;
  json workers = json::array();
  for (const auto& [rank, worker] : run.workers) {
    const WorkerId& id = worker.result.id;
    workers.push_back({{"slice", id.slice},
                       {"worker", id.worker},
                       {"rank", rank},
                       {"sliced", id.sliced},
                       {"end", worker.live() ? "" : format_ending(worker.result)}});
  }
  return {{"id", run.id},
          {"name", run.name},
          {"title", run.title},
          {"arguments", run.arguments},
          {"launcher", run.launcher},
          {"commit", run.commit},
          {"job", run.job},
          {"attempt", run.attempt},
          {"started", run.started},
          {"verdict", past.verdict},
          {"workers", workers}};
}

/// One piece of a stored log.
struct Piece {
  std::uint64_t offset = 0;
  UnixMs time = 0;
  std::uint64_t size = 0;
  std::ifstream* file = nullptr;
  std::streamoff position = 0;
};

/// Up to the first that is damaged, as the last may be after a crash.
void find_pieces(std::ifstream& file, std::vector<Piece>& pieces) {
  for (Piece piece{.file = &file};
       file >> piece.offset >> piece.time >> piece.size && file.get() == '\n' && piece.size <= kMiB;) {
    piece.position = file.tellg();
    pieces.push_back(piece);
    file.seekg(static_cast<std::streamoff>(piece.size), std::ios::cur);
  }
}

}  // namespace

std::optional<PastRun> parse_past_run(std::string_view text) {
  try {
    const json entry = json::parse(text);
    PastRun past{{.id = entry.at("id"),
                  .name = entry.at("name"),
                  .title = entry.at("title"),
                  .arguments = entry.at("arguments"),
                  .launcher = entry.at("launcher"),
                  .commit = entry.at("commit"),
                  .job = entry.value("job", ""),
                  .attempt = entry.at("attempt"),
                  .started = entry.at("started")},
                 entry.at("verdict")};
    for (const json& worker : entry.at("workers")) {
      const std::string end = worker.at("end");
      WorkerRecord record{end.empty() ? WorkerRecord::State::running : WorkerRecord::State::ended,
                          parse_ending(end)};
      record.result.id = {worker.at("slice"), worker.at("worker"), worker.at("rank"), worker.at("sliced")};
      past.run.ranks.insert(record.result.id.rank);
      past.run.workers[record.result.id.rank] = record;
    }
    return made_of(past.run.id, "-") && !past.run.workers.empty() ? std::optional(past) : std::nullopt;
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

History::History(const Strings& names, const std::string& project, const std::string& zone,
                 const Strings& other_zones)
    : root_(folder_from("XDG_STATE_HOME", home_folder() / ".local/state") / "tpu-config"),
      pod_(root_ / digest({join(names, ","), project, zone})),
      address_(fmt::format("{}\n{}\n{}\n{}", join(names, ","), project, zone, join(other_zones, " "))) {}

std::vector<History> History::all_of(const std::string& name, const std::string& project,
                                     const std::string& zone) {
  std::vector<History> found;
  for (const fs::path& pod : folders_in(History({}, "", "").root_)) {
    Strings address = split(read_or_empty(pod / "address"), '\n');
    address.resize(4);
    const bool may_be_there =
        address[2].empty() || address[2] == zone || std::ranges::count(words(address[3]), zone) != 0;
    if (address[0] == name && address[1] == project && may_be_there)
      found.emplace_back(Strings{name}, project, address[2]);
  }
  return found;
}

fs::path History::folder() const {
  require_known_format(root_);
  make_private_folder(root_);
  if (!is_present(root_ / "format")) write_file(root_ / "format", fmt::format("{}\n", kHistoryFormat));
  fs::create_directories(pod_);
  if (read_or_empty(pod_ / "address") != address_) write_file(pod_ / "address", address_);
  return pod_;
}

std::vector<PastRun> History::runs() const {
  require_known_format(root_);
  std::vector<PastRun> found;
  for (const fs::path& run : folders_in(pod_ / "runs")) {
    if (auto past = parse_past_run(read_or_empty(run / kEntryName))) found.push_back(std::move(*past));
  }
  std::ranges::sort(found, {}, [](const PastRun& past) { return past.run.started; });
  return found;
}

std::optional<PastRun> History::find(const std::string& run) const {
  return parse_past_run(read_or_empty(pod_ / "runs" / run / kEntryName));
}

void History::save(const PastRun& past) const {
  const fs::path run = folder() / "runs" / past.run.id;
  const bool is_new = fs::create_directories(run);
  write_file(run / kEntryName, to_json(past).dump(-1, ' ', false, json::error_handler_t::replace));
  if (is_new) prune(root_);
}

fs::path History::log_path(const std::string& run, int rank, Channel channel) const {
  return pod_ / "runs" / run / fmt::format("{}.{}", rank, channel == kOut ? "out" : "err");
}

void History::add_output(const RunRecord& run, int rank, const Chunk& chunk) const {
  const fs::path path = log_path(run.id, rank, chunk.channel);
  const Descriptor file = open_file(path, O_WRONLY | O_CREAT | O_APPEND);
  // In one write, since another client may be adding to the same file.
  std::string piece = fmt::format("{} {} {}\n", chunk.offset, chunk.time, chunk.bytes.size());
  if (const int error = write_all(file.get(), piece += chunk.bytes))
    throw std::system_error(error, std::generic_category(), "cannot write " + path.string());
  // Each worker has two streams, and each of those this file and the one before it.
  const std::uintmax_t limit = kMostBytesARun / 4 / std::max<size_t>(run.ranks.size(), 1);
  std::error_code ignored;
  if (static_cast<std::uintmax_t>(lseek(file.get(), 0, SEEK_CUR)) > limit)
    fs::rename(path, path.string() + ".old", ignored);
}

void History::read_output(const std::string& run, int rank, Channel channel,
                          const std::function<void(const Chunk&)>& take) const {
  const fs::path path = log_path(run, rank, channel);
  std::array<std::ifstream, 2> files = {std::ifstream(path.string() + ".old", std::ios::binary),
                                        std::ifstream(path, std::ios::binary)};
  std::vector<Piece> pieces;
  for (std::ifstream& file : files) find_pieces(file, pieces);
  std::ranges::stable_sort(pieces, {}, &Piece::offset);
  std::uint64_t reached = 0;
  std::string bytes;
  for (const Piece& piece : pieces) {
    const std::uint64_t known = reached > piece.offset ? reached - piece.offset : 0;
    if (known >= piece.size) continue;
    bytes.resize(piece.size - known);
    piece.file->clear();
    piece.file->seekg(piece.position + static_cast<std::streamoff>(known));
    bytes.resize(static_cast<size_t>(piece.file->read(bytes.data(), std::ssize(bytes)).gcount()));
    take({channel, bytes, piece.offset + known, piece.time});
    reached = piece.offset + known + bytes.size();
  }
}

}  // namespace tpu
