#pragma once

#include "transfer/file_list.h"

namespace tpu {

struct SurveyedUpload {
  Upload upload;
  std::vector<Entry> entries;
  std::string list;  ///< See format_list.
};

/// Records of a list as one word for bash's printf %b.
std::string quote_records(const std::string& records);

/// Reads the last survey that a worker has printed; see protocol/worker/survey.sh. The result refers to
/// `uploads`.
Needs needs_from(const std::vector<SurveyedUpload>& uploads, const std::string& findings);

}  // namespace tpu
