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
  certificate,
  bad_request,
  forbidden_zone,
  stockout,
  full_reservation,
  quota,
  overtaken,    ///< The resource is not as we last saw it, so another look is due.
  undeletable,  ///< In its present state, such as PROVISIONING.
  network,
  passing,
  other
};
GcloudFailure classify_failure(std::string_view messages);
/// The same for the error of a queued resource that is FAILED.
GcloudFailure classify_status(int code, std::string_view message);

/// Whether it is known that the same call will fail again, until the user does something.
bool is_final(GcloudFailure failure);
/// Whether it is known to pass, so that even a command that someone waits for should try again.
bool is_brief(GcloudFailure failure);

/// The only proof that there is no such instance group.
bool says_group_is_missing(std::string_view messages, const std::string& name);
/// Whether `gcloud compute ssh` had to give our key to one VM, and not to the whole project.
bool put_key_on_vm(std::string_view messages);

/// Whether gcloud has just sent our key, which the workers may take a minute to install.
bool sent_key(std::string_view messages);

/// The service's own words, on one line.
std::string error_words(std::string_view messages);

/// One line: what happened to `name`, and what to do.
std::string explain_failure(GcloudFailure failure, const std::string& name);
/// Two lines for an error of the TPU API: its own words, and what to do.
std::string explain_tpu_failure(std::string_view messages, const std::string& name);
/// The same for Compute Engine.
std::string explain_compute_failure(std::string_view messages, const std::string& name);

}  // namespace tpu
