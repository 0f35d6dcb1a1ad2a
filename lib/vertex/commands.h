#pragma once

#include "vertex/submission.h"

namespace tpu {

/// The gcloud commands of one submission, as a user could type them.
struct VertexCommands {
  const Submission& submission;

  Strings submit_build(const fs::path& folder, const std::string& tagged_image) const;
  /// The latest builds of it, newest first.
  Strings list_builds(const std::string& tagged_image) const;
  /// `verb` is describe, log or cancel.
  Strings on_build(const std::string& verb, const std::string& id) const;
  Strings describe_image(const std::string& digest) const;

  Strings create_job(const fs::path& spec) const;
  /// Fails if the region, the login or the service would keep a job from being made.
  Strings list_any_job() const;
  Strings list_own_jobs() const;
  /// `verb` is describe or cancel, and `name` is a job's full name.
  Strings on_job(const std::string& verb, const std::string& name) const;
  Strings read_log(const std::string& name, const std::string& since) const;

 private:
  Strings in_project(Strings argv) const;
};

}  // namespace tpu
