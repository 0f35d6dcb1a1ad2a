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

/// The only proof that there is no such instance group.
bool says_group_is_missing(std::string_view messages, const std::string& name);
/// Whether `gcloud compute ssh` had to give our key to one VM, and not to the whole project.
bool put_key_on_vm(std::string_view messages);

/// The service's own words, on one line.
std::string error_words(std::string_view messages);

/// One line: what happened to `name`, and what to do.
std::string explain_failure(GcloudFailure failure, const std::string& name);
/// Two lines for an error of Compute Engine: its own words, and what to do.
std::string explain_compute_failure(std::string_view messages, const std::string& name);

}  // namespace tpu
