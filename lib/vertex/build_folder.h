#pragma once

#include "base/narrator.h"
#include "vertex/image_plan.h"

namespace tpu {

/// What Cloud Build gets, in a private temporary folder that lasts as long as this does.
class BuildFolder {
 public:
  /// Packs the uploads. Throws BadInput for one that cannot be read.
  BuildFolder(Loop& loop, Narrator& narrator, const ImagePlan& plan);

  fs::path path() const { return root_.path / "image"; }
  /// A place for the job's spec, which is not to be uploaded with the rest.
  fs::path spec_path() const { return root_.path / "job.json"; }
  /// Changes when anything in the folder does.
  const std::string& tag() const { return tag_; }

 private:
  struct Temporary {
    Temporary();
    Temporary(const Temporary&) = delete;
    ~Temporary();
    fs::path path;
  };

  void pack(Loop& loop, const UploadLayer& layer, const fs::path& source, const Strings& names) const;

  Temporary root_;
  std::string tag_;
};

}  // namespace tpu
