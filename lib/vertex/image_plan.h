#pragma once

#include "vertex/submission.h"

namespace tpu {

/// An upload as a tar file that the Dockerfile unpacks at the image's root. So an ignore file
/// among the uploads acts only once, when we list them, and no path stands in the Dockerfile, which would
/// expand it.
struct UploadLayer {
  std::string archive;  ///< The tar file's name.
  Upload upload;
  Exclusions exclusions;
  fs::path folder;  ///< In the image: what an uploaded folder becomes, or what holds an uploaded file.
};

/// What an image is built from.
struct ImagePlan {
  /// The Dockerfile and the steps' scripts, with their names.
  std::vector<std::pair<std::string, std::string>> texts;
  std::vector<UploadLayer> layers;
};

/// Reads and starts nothing.
ImagePlan plan_image(const Submission& submission);

}  // namespace tpu
