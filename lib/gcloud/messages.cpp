#include "gcloud/messages.h"

#include <algorithm>

#include "base/text.h"

namespace tpu {

bool is_chatter(std::string_view line) {
  line = trim(line.substr(std::min(line.find_first_not_of('.'), line.size())));
  for (const std::string_view start :
       {"SSH: Attempting to connect", "Using ssh batch size", "Propagating SSH public key",
        "SSH key found in project metadata", "Updating project ssh metadata",
        "Updating instance ssh metadata", "Updated [", "Waiting for SSH key to propagate",
        "Existing host keys found", "Writing ", "External IP address was not found"}) {
    if (line.starts_with(start)) return true;
  }
  return line.empty() || line == "done.";
}

GcloudFailure classify_failure(std::string_view messages) {
  const size_t at = messages.rfind("ERROR: (gcloud.");
  const std::string_view error = at == std::string_view::npos ? "" : messages.substr(at);
  if (contains(error, "NOT_FOUND")) return GcloudFailure::not_found;
  if (contains(error, "This TPU has terminal state") || contains(error, "This TPU has state")) {
    return GcloudFailure::unusable;
  }
  for (const std::string_view sign :
       {"gcloud auth login", "UNAUTHENTICATED", "Reauthentication", "have an active account", "auth tokens",
        "invalid authentication credentials"}) {
    if (contains(error, sign)) return GcloudFailure::login;
  }
  // Compute Engine's errors have no status, only words.
  for (const std::string_view sign :
       {"PERMISSION_DENIED", "' permission for '", "does not have permission"}) {
    if (contains(error, sign)) return GcloudFailure::permission;
  }
  if (contains(messages, "do not currently have this command group installed"))
    return GcloudFailure::no_alpha;
  // These share a status, so only the words tell them apart.
  if (contains(messages, "Quota limit") || contains(messages, "quota limit") ||
      contains(error, "' exceeded."))
    return GcloudFailure::quota;
  for (const std::string_view sign :
       {"no more capacity", "nsufficient capacity", "an internal error has occurred", "Reservation"}) {
    if (contains(messages, sign)) return GcloudFailure::stockout;
  }
  for (const std::string_view sign :
       {"ALREADY_EXISTS", "is not supported when state is", "has not finished in", "was deleted while"}) {
    if (contains(messages, sign)) return GcloudFailure::overtaken;
  }
  // The service is busy or down, or two changes to one TPU's keys met.
  for (const std::string_view sign :
       {"HttpError accessing", "UNAVAILABLE", "INTERNAL", "DEADLINE_EXCEEDED", "ABORTED",
        "Quota exceeded for quota metric", "unable to queue the operation", "ConnectionError",
        "currently unavailable", "Internal error", "Rate Limit Exceeded", "is not ready"}) {
    if (contains(messages, sign)) return GcloudFailure::passing;
  }
  return GcloudFailure::other;
}

bool says_group_is_missing(std::string_view messages, const std::string& name) {
  return contains(join(words(messages), " "), "/instanceGroupManagers/" + name + "' was not found");
}

bool put_key_on_vm(std::string_view messages) {
  // Where the VM has the key already, only the try at the project shows.
  return contains(messages, "Updating instance ssh metadata") ||
         (contains(messages, "Updating project ssh metadata") && contains(messages, "failed."));
}

std::string error_words(std::string_view messages) {
  const size_t at = messages.rfind("ERROR: ");
  std::string text = join(words(messages.substr(at == std::string_view::npos ? 0 : at)), " ");
  if (text.starts_with("ERROR: (gcloud.") && contains(text, ") ")) text.erase(0, text.find(") ") + 2);
  return std::string(clip(text, 500));
}

std::string explain_failure(GcloudFailure failure, const std::string& name) {
  switch (failure) {
    case GcloudFailure::not_found:
      return name +
             " was not found; check the name, --tpu_zone and --project, or use --wait if it is on its way";
    case GcloudFailure::unusable:
      return name + " is preempted or stopped; start it, or replace it with tpu-config create";
    case GcloudFailure::login:
      return "gcloud's login is missing or has expired; run: gcloud auth login";
    case GcloudFailure::permission:
      return "your account may not use " + name +
             "; check --project and --tpu_zone, and ask for roles/tpu.admin";
    case GcloudFailure::no_alpha:
      return "gcloud lacks its alpha component; run: gcloud components install alpha";
    case GcloudFailure::passing:
      return "the API did not answer for " + name + "; that usually passes soon";
    case GcloudFailure::stockout:
      return "the zone has no capacity just now; to keep asking add --wait, and to try elsewhere "
             "--fallback_zone ZONE";
    case GcloudFailure::quota:
      return "the project is out of quota there; free a TPU (see tpu-config list), or ask Google for more";
    case GcloudFailure::overtaken:
      return "another request for " + name + " came first";
    case GcloudFailure::other:
      break;
  }
  return "gcloud failed for " + name;
}

std::string explain_compute_failure(std::string_view messages, const std::string& name) {
  const GcloudFailure failure = classify_failure(messages);
  const std::string cause = error_words(messages) + "\n";
  if (failure == GcloudFailure::permission)
    return cause + "your account may not do that to " + name +
           "; check --project, and ask for roles/compute.instanceAdmin.v1";
  const bool is_about_tpus = failure == GcloudFailure::not_found || failure == GcloudFailure::stockout;
  return cause + explain_failure(is_about_tpus ? GcloudFailure::other : failure, name);
}

}  // namespace tpu
