#pragma once

#include "base/narrator.h"
#include "process/child.h"
#include "process/descriptor.h"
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
  /// It goes even if we are killed, or our terminal closes: a child then removes it.
  struct Temporary {
    explicit Temporary(Loop& loop);
    Temporary(const Temporary&) = delete;
    ~Temporary();

    fs::path path;
    /// The child reads from the first, and so waits until we have gone.
    std::pair<Descriptor, Descriptor> lifeline = socket_pair();
    Child remover;
  };

  void pack(Loop& loop, const UploadLayer& layer, const fs::path& source, const Strings& names) const;

  Temporary root_;
  std::string tag_;
};

}  // namespace tpu
