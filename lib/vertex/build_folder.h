#pragma once

#include "vertex/submission.h"

namespace tpu {

/// What Cloud Build gets, in a private temporary folder that lasts as long as this does.
///
/// Uploads are tar files in it. So no .gcloudignore, .gitignore or .dockerignore of the user's acts a
/// second time, gcloud follows no link, and no path stands in the Dockerfile, which would expand it.
class BuildFolder {
 public:
  /// Copies the uploads. Throws BadInput for one that cannot be read.
  BuildFolder(Loop& loop, const Submission& submission);

  fs::path path() const { return root_.path / "image"; }
  /// A place for the job's spec, which is not to be uploaded with the rest.
  fs::path spec_path() const { return root_.path / "job.json"; }
  /// The image's name, with a tag that changes when anything in the folder does.
  const std::string& tagged_image() const { return tagged_image_; }
  /// The Dockerfile and the steps' scripts, with their names.
  const std::vector<std::pair<std::string, std::string>>& texts() const { return texts_; }
  /// What could not be copied, a line an upload.
  const Strings& omitted() const { return omitted_; }

 private:
  struct Temporary {
    Temporary();
    Temporary(const Temporary&) = delete;
    ~Temporary();
    fs::path path;
  };

  /// Gives the lines of the Dockerfile that bring the stage in.
  std::string add_stage(Loop& loop, const std::string& name, const Stage& stage, std::string script);
  /// Gives the commands that finish putting the uploads in place.
  std::string pack_uploads(Loop& loop, const std::string& name, const Stage& stage);

  Temporary root_;
  std::vector<std::pair<std::string, std::string>> texts_;
  Strings omitted_;
  std::string tagged_image_;
};

}  // namespace tpu
