#include "keeper/store/old_job.h"

#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>

#include "history/history.h"
#include "keeper/store/job_folder.h"

namespace tpu {
namespace {

constexpr std::string_view kEarlierPrefix = "job-";

/// It was filed under the pod as that was spelled, and the hosts had no ports.
bool is_filed_for(const fs::path& folder, const PodAddress& pod) {
  Strings address = split(read_or_empty(folder / "address"), '\n');
  address.resize(4);
  Strings names = words(address[0], ",");
  Strings wanted;
  for (const std::string& name : pod.names)
    wanted.push_back(name.starts_with('[') ? cut(name.substr(1), ']').first : cut(name, ':').first);
  std::ranges::sort(names);
  std::ranges::sort(wanted);
  const Strings places = address[2].empty() ? Strings() : words(address[2] + " " + address[3]);
  const bool has_own_project = !address[1].empty() && !pod.project.empty();
  return names == wanted && pod.is_same_pod({pod.names, has_own_project ? address[1] : pod.project, places});
}

/// Discarded if it cannot be read.
nlohmann::json earlier_plan(const OldJob& earlier, const char* which) {
  return nlohmann::json::from_cbor(
      read_or_empty(earlier.folder / "code" / earlier.progress.job / which / "plan"),
      /*strict=*/true, /*allow_exceptions=*/false);
}

void take_frozen_uploads(const nlohmann::json& stored, Plan& plan) {
  if (!stored.is_object()) return;
  plan.commit = stored.at("commit").get<std::string>();
  plan.uploads.clear();
  for (const nlohmann::json& fields : stored.at("uploads")) {
    Upload& upload = plan.uploads.emplace_back();
    upload.source = fields.at(0).get<std::string>();
    fields.at(1).get_to(upload.destination);
    fields.at(2).get_to(upload.is_folder);
    fields.at(3).get_to(upload.listing.names);
  }
}

}  // namespace

bool OldJob::is_same_as(const Job& job) const {
  const nlohmann::json plan = earlier_plan(*this, "job");
  return plan.is_object() && plan.value("identity", "") == job.steps.composition.old_script;
}

void OldJob::pass_on_to(Job& job) const {
  job.id = progress.job;
  if (job.deadline != 0 && deadline != 0) job.deadline = deadline;
  take_frozen_uploads(earlier_plan(*this, "job"), job.steps);
  if (job.setup) take_frozen_uploads(earlier_plan(*this, "setup"), *job.setup);
}

void OldJob::dismiss(Loop& loop) const {
  if (keeper > 0) {
    std::ofstream(folder / "dismissed").close();
    kill(keeper, SIGTERM);
    kill(keeper, SIGCONT);
    while (lock_holder(folder / "lock") != 0) loop.sleep(std::chrono::milliseconds(50));
  }
  std::error_code ignored;
  fs::remove(folder / "state.json", ignored);
  fs::remove_all(folder / "code", ignored);
}

std::vector<OldJob> old_jobs_of(const PodAddress& pod) {
  std::vector<OldJob> jobs;
  std::error_code none;
  for (const fs::directory_entry& filed : fs::directory_iterator(History::root(), none)) {
    if (!is_filed_for(filed.path(), pod)) continue;
    for (const fs::directory_entry& entry : fs::directory_iterator(filed.path(), none)) {
      const std::string name = entry.path().filename().string();
      if (!name.starts_with(kEarlierPrefix)) continue;
      const auto state = nlohmann::json::parse(read_or_empty(entry.path() / "state.json"), nullptr,
                                               /*allow_exceptions=*/false);
      if (!state.is_object()) continue;
      OldJob job{entry.path(), name.substr(kEarlierPrefix.size()), lock_holder(entry.path() / "lock")};
      job.progress.job = state.value("job", "");
      job.progress.attempt = state.value("attempt", 0);
      job.progress.restarts.used = state.value("restarts", 0);
      job.progress.retries.used = state.value("retries", 0);
      job.progress.doing = state.value("phase", "");
      job.deadline = state.value("deadline", UnixMs{0});
      if (made_of(job.progress.job, "-")) jobs.push_back(std::move(job));
    }
  }
  return jobs;
}

}  // namespace tpu
