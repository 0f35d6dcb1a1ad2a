#pragma once

#include <string>

namespace tpu {

/// An --image, and where Artifact Registry keeps it. That serves the names under gcr.io too.
struct ImageName {
  std::string text;
  std::string project, location, repository, package;
};

/// Throws BadInput.
ImageName parse_image_name(const std::string& text);
/// Throws BadInput unless `text` can stand after a Dockerfile's FROM as nothing but a name.
void check_base_image(const std::string& text);

}  // namespace tpu
