#include "gcloud/messages.h"

#include <algorithm>

#include "base/text.h"

namespace tpu {

bool is_chatter(std::string_view line) {
  line = trim(line.substr(std::min(line.find_first_not_of('.'), line.size())));
  for (const std::string_view start : {"SSH: Attempting to connect", "Using ssh batch size",
                                       "Propagating SSH public key", "SSH key found in project metadata"}) {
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
       {"gcloud auth login", "UNAUTHENTICATED", "Reauthentication", "auth tokens"}) {
    if (contains(error, sign)) return GcloudFailure::login;
  }
  return GcloudFailure::other;
}

std::string explain_failure(GcloudFailure failure, const std::string& name) {
  switch (failure) {
    case GcloudFailure::not_found:
      return name +
             " was not found; check the name, --tpu_zone and --project, or use --wait if it is on its way";
    case GcloudFailure::unusable:
      return name + " is preempted or stopped; create or start it again";
    case GcloudFailure::login:
      return "gcloud's login is missing or has expired; run: gcloud auth login";
    case GcloudFailure::other:
      break;
  }
  return "gcloud failed for " + name;
}

}  // namespace tpu
