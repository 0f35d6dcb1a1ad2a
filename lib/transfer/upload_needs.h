#pragma once

#include "transfer/fingerprint.h"

namespace tpu {

struct SurveyedUpload {
  Upload upload;
  Entries entries;
};

/// Reads the "link" and "differs" lines of a worker. The result refers to `uploads`.
Needs needs_from(const std::vector<SurveyedUpload>& uploads, const std::string& findings);

}  // namespace tpu
