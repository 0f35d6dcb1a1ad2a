#include "vertex/commands.h"

#include <fmt/format.h>

namespace tpu {
namespace {

constexpr std::string_view kJobLabel = "tpu-config-run";

}  // namespace

Strings VertexCommands::in_project(Strings argv) const {
  argv.insert(argv.begin(), "gcloud");
  if (!submission.project.empty()) append(argv, {"--project", submission.project});
  return argv;
}

Strings VertexCommands::submit_build(const fs::path& folder, const std::string& tagged_image) const {
  // Waiting is left to us, since gcloud's own ends when it may not read the build's log.
  return in_project({"builds", "submit", folder.string(), "--tag", tagged_image, "--async"});
}

Strings VertexCommands::list_builds(const std::string& tagged_image) const {
  return in_project(
      {"builds", "list", "--filter", fmt::format("images=\"{}\"", tagged_image), "--limit", "20"});
}

Strings VertexCommands::on_build(const std::string& verb, const std::string& id) const {
  return in_project({"builds", verb, id});
}

Strings VertexCommands::describe_image(const std::string& digest) const {
  const ImageName& image = submission.image;
  return {"gcloud",       "artifacts",   "versions",     "describe",       digest,
          "--package",    image.package, "--repository", image.repository, "--location",
          image.location, "--project",   image.project};
}

Strings VertexCommands::create_job(const fs::path& spec) const {
  return in_project({"ai", "custom-jobs", "create", "--region", submission.region, "--display-name",
                     submission.display_name, "--labels", fmt::format("{}={}", kJobLabel, submission.id),
                     "--config", spec.string()});
}

Strings VertexCommands::list_any_job() const {
  return in_project({"ai", "custom-jobs", "list", "--region", submission.region, "--limit", "1"});
}

Strings VertexCommands::list_own_jobs() const {
  return in_project({"ai", "custom-jobs", "list", "--region", submission.region, "--filter",
                     fmt::format("labels.{}={}", kJobLabel, submission.id)});
}

Strings VertexCommands::on_job(const std::string& verb, const std::string& name) const {
  return in_project({"ai", "custom-jobs", verb, name});
}

Strings VertexCommands::read_log(const std::string& name, const std::string& since) const {
  std::string filter = fmt::format(R"(resource.type="ml_job" AND resource.labels.job_id="{}")",
                                   fs::path(name).filename().string());
  if (!since.empty()) filter += fmt::format(" AND timestamp>=\"{}\"", since);
  return in_project({"logging", "read", filter, "--order", "asc"});
}

}  // namespace tpu
