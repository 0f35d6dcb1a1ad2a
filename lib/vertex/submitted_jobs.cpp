#include "vertex/submitted_jobs.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/errors.h"

namespace tpu {
namespace {

constexpr int kSubmittedFormat = 1;
constexpr size_t kMostSubmitted = 500;

/// It goes into gcloud's arguments and a log filter.
bool is_full_name(const std::string& text) {
  const Strings parts = split(text, '/');
  return parts.size() == 6 && parts[0] == "projects" && made_of(parts[1], "-.:") &&
         !parts[1].starts_with('-') && parts[2] == "locations" && made_of(parts[3], "-") &&
         parts[4] == "customJobs" && made_of(parts[5], "");
}

bool is_called(const SubmittedJob& job, const std::string& wanted) {
  return wanted.empty() || wanted == job.name || wanted == job.id || wanted == job.full_name ||
         wanted == fs::path(job.full_name).filename();
}

std::optional<SubmittedJob> read_submitted(const fs::path& file, const std::string& wanted) {
  try {
    const auto stored = nlohmann::ordered_json::parse(read_or_empty(file));
    SubmittedJob job{
        .id = file.stem().string(), .name = stored.at("name"), .full_name = stored.at("full_name")};
    if (!is_full_name(job.full_name) || !is_called(job, wanted)) return std::nullopt;
    if (stored.at("format").get<int>() > kSubmittedFormat)
      throw BadInput(fmt::format("a later tpu-config wrote {}; upgrade this one", file.string()));
    job.project = stored.at("project");
    job.submitted = stored.at("submitted");
    job.has_ended = stored.at("has_ended");
    return job;
  } catch (const nlohmann::ordered_json::exception&) {
    return std::nullopt;
  }
}

}  // namespace

std::vector<fs::path> SubmittedJobs::files_newest_first() const {
  std::vector<fs::path> files;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, absent)) {
    if (entry.path().extension() == ".json") files.push_back(entry.path());
  }
  // An id starts with the time.
  std::ranges::sort(files, std::greater());
  return files;
}

void SubmittedJobs::save(const SubmittedJob& job) const {
  make_private_folder(folder_.parent_path());
  make_private_folder(folder_);
  const nlohmann::ordered_json stored = {{"format", kSubmittedFormat}, {"name", job.name},
                                         {"full_name", job.full_name}, {"project", job.project},
                                         {"submitted", job.submitted}, {"has_ended", job.has_ended}};
  write_file(folder_ / (job.id + ".json"), stored.dump() + "\n");
  const std::vector<fs::path> files = files_newest_first();
  for (size_t i = kMostSubmitted; i < files.size(); ++i) fs::remove(files[i]);
}

std::vector<SubmittedJob> SubmittedJobs::find(const std::string& wanted) const {
  std::vector<SubmittedJob> found;
  for (const fs::path& file : files_newest_first()) {
    if (std::optional<SubmittedJob> job = read_submitted(file, wanted)) found.push_back(std::move(*job));
  }
  std::ranges::stable_sort(found, std::greater(), &SubmittedJob::submitted);
  if (found.empty() && is_full_name(wanted))
    found.push_back({.full_name = wanted, .project = split(wanted, '/')[1]});
  return found;
}

}  // namespace tpu
