#pragma once

#include <string>
#include <string_view>

// What gcloud's words on stderr mean.
namespace tpu {

/// Whether a line only reports progress. Anything unknown is not chatter, so it is shown.
bool is_chatter(std::string_view line);

enum class GcloudFailure {
  not_found,
  unusable,
  login,
  permission,
  no_alpha,
  stockout,
  quota,
  overtaken,  ///< The resource is not as we last saw it, so another look is due.
  passing,
  other
};
GcloudFailure classify_failure(std::string_view messages);

/// The service's own words, on one line.
std::string error_words(std::string_view messages);

/// One line: what happened to `name`, and what to do.
std::string explain_failure(GcloudFailure failure, const std::string& name);

}  // namespace tpu
