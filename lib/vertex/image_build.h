#pragma once

#include "vertex/build_folder.h"
#include "vertex/replies.h"
#include "vertex/service.h"

namespace tpu {

struct BuildOutcome {
  std::string image;  ///< What the job is to run; empty if the build did not succeed.
  CloudBuild build;
  Strings last_lines;  ///< Of a failed build's log.
};

/// Finds the image that an earlier build made of the same folder, or else builds it and waits. It is
/// named by its digest, since anyone who can push can move a tag. Ctrl-C cancels the build and throws
/// Interrupted. Throws std::runtime_error if gcloud fails, or if it shows that no job could follow.
BuildOutcome provide_image(VertexService& service, const BuildFolder& folder);

}  // namespace tpu
