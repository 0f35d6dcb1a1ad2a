#include "history/kept_job.h"

#include <fcntl.h>

#include <csignal>
#include <nlohmann/json.hpp>

namespace tpu {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KeptState, job, fingerprint, attempt, restarts, retries, deadline, phase,
                                   awaits_pod)

namespace {

/// So that a job may be called "..".
constexpr std::string_view kJobPrefix = "job-";

struct flock whole_file() {
  struct flock range {};
  range.l_type = F_WRLCK;
  range.l_whence = SEEK_SET;
  return range;
}

}  // namespace

Strings KeptJob::live_names(const History& history, const std::string& except) {
  Strings names;
  std::error_code none;
  for (const fs::directory_entry& entry : fs::directory_iterator(history.path(), none)) {
    const std::string file = entry.path().filename().string();
    if (!file.starts_with(kJobPrefix)) continue;
    const std::string name = file.substr(kJobPrefix.size());
    if (name != except && KeptJob(history, name).keeper() != 0) names.push_back(name);
  }
  return names;
}

fs::path KeptJob::path() const {
  return history_.path() / (std::string(kJobPrefix) + name_);
}

fs::path KeptJob::folder() const {
  history_.folder();
  fs::create_directories(path());
  return path();
}

// Unlike flock, these locks tell who holds them, and no child inherits one.
int KeptJob::keeper() const {
  if (lock_ || !is_present(path() / "lock")) return 0;
  struct flock range = whole_file();
  const Descriptor file = open_file(path() / "lock", O_RDWR);
  return fcntl(file.get(), F_GETLK, &range) == 0 && range.l_type != F_UNLCK ? range.l_pid : 0;
}

bool KeptJob::lock() {
  struct flock range = whole_file();
  Descriptor file = open_file(folder() / "lock", O_RDWR | O_CREAT);
  if (fcntl(file.get(), F_SETLK, &range) != 0) return false;
  lock_ = std::move(file);
  fs::remove(path() / "dismissed");
  return true;
}

void KeptJob::dismiss_keeper() const {
  const int pid = keeper();
  if (pid <= 0) return;
  write_file(path() / "dismissed", "");
  kill(pid, SIGTERM);
  kill(pid, SIGCONT);
}

std::optional<KeptState> KeptJob::state() const {
  if (!is_present(path() / "state.json")) return std::nullopt;
  try {
    return nlohmann::json::parse(read_or_empty(path() / "state.json")).get<KeptState>();
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;  // The workers' records tell what matters.
  }
}

void KeptJob::save(const KeptState& state) const {
  write_file(folder() / "state.json",
             nlohmann::json(state).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

void KeptJob::clear(const std::string& except) const {
  std::error_code ignored;
  if (except.empty()) fs::remove(path() / "state.json", ignored);
  for (const fs::directory_entry& code : fs::directory_iterator(path() / "code", ignored)) {
    if (code.path().filename() != except) fs::remove_all(code.path(), ignored);
  }
}

Strings runs_going_on(const std::string& tpu, const std::string& project, const std::string& zone) {
  std::map<std::string, bool> goes_on;
  for (const History& history : History::all_of(tpu, project, zone)) {
    for (const PastRun& past : history.runs()) goes_on[past.run.name] = past.verdict.empty();
    for (const std::string& name : KeptJob::live_names(history)) goes_on[name] = true;
  }
  Strings names;
  for (const auto& [name, is_going] : goes_on) {
    if (is_going) names.push_back(name);
  }
  return names;
}

}  // namespace tpu
