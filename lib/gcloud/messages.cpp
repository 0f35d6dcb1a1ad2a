#include "gcloud/messages.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace tpu {
namespace {

struct Signs {
  GcloudFailure failure;
  std::vector<std::string_view> phrases;
};

/// The first row that matches decides. Words come before codes, as one code has several meanings.
const std::vector<Signs>& failure_signs() {
  using enum GcloudFailure;
  static const std::vector<Signs> rows = {
      {certificate, {"certificate verify failed", "CERTIFICATE_VERIFY_FAILED"}},
      // gcloud advises a new login for these too, if they strike while it renews its token.
      {network,
       {"ConnectionPool(", "ConnectionError", "ConnectionResetError", "ReadTimeout", "ConnectTimeout",
        "SSLError", "ProxyError", "TransportError", "network connectivity issues",
        "Unable to find the server", "Connection aborted", "name resolution"}},
      {not_found, {"NOT_FOUND"}},
      {unusable, {"This TPU has terminal state", "This TPU has state"}},
      {login,
       {"invalid_grant", "invalid_client", "deleted_client", "unauthorized_client", "access_denied",
        "Reauthentication", "UNAUTHENTICATED", "have an active account", "have any valid credentials",
        "invalid authentication credentials"}},
      {forbidden_zone, {"permission to submit requests into this queue"}},
      // The service is busy or down, or two changes to one set of keys met.
      {passing,
       {"Quota exceeded for quota metric", "Rate Limit Exceeded", "unable to queue the operation",
        "fingerprint does not match"}},
      {quota, {"Quota limit", "quota limit", "' exceeded.", "' exhausted", "You have reached "}},
      {full_reservation, {"nsufficient reserved capacity"}},
      {stockout, {"no more capacity", "nsufficient capacity", "an internal error has occurred"}},
      {undeletable, {"is not supported when state is"}},
      {overtaken,
       {"ALREADY_EXISTS", "not supported while in state", "has not finished in", "was deleted while"}},
      // Compute Engine's errors have no status, only words.
      {permission, {"PERMISSION_DENIED", "\"code\": 7,", "' permission for '", "does not have permission"}},
      {bad_request,
       {"INVALID_ARGUMENT", "\"code\": 3,", "unrecognized arguments", ") argument ", "Invalid choice",
        "Invalid value for [", "Error parsing [", "The required property [", "Unable to read file ["}},
      {stockout, {"Reservation"}},
      {passing,
       {"HttpError accessing", "UNAVAILABLE", "INTERNAL", "DEADLINE_EXCEEDED", "ABORTED", "\"code\": 4,",
        "\"code\": 10,", "\"code\": 13,", "\"code\": 14,", "currently unavailable", "Internal error",
        "is not ready"}},
  };
  return rows;
}

/// From gcloud's last "ERROR: " on, or else all, on one line.
std::string last_error(std::string_view messages) {
  const size_t at = messages.rfind("ERROR: ");
  return join(words(messages.substr(at == std::string_view::npos ? 0 : at)), " ");
}

}  // namespace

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
  if (contains(messages, "do not currently have this command group installed"))
    return GcloudFailure::no_alpha;
  const std::string error = last_error(messages);
  // Anything else may be the output of a script or of a wrapper.
  if (!error.starts_with("ERROR: (gcloud") && !error.starts_with("ERROR: gcloud"))
    return GcloudFailure::other;
  for (const Signs& row : failure_signs()) {
    if (std::ranges::any_of(row.phrases, [&](std::string_view phrase) { return contains(error, phrase); }))
      return row.failure;
  }
  return GcloudFailure::other;
}

GcloudFailure classify_status(int code, std::string_view message) {
  return classify_failure(fmt::format(R"(ERROR: (gcloud) {{ "code": {}, "message": "{}" }})", code,
                                      replace_all(message, "ERROR: ", "")));
}

bool is_final(GcloudFailure failure) {
  using enum GcloudFailure;
  return failure == login || failure == permission || failure == no_alpha || failure == certificate ||
         failure == bad_request;
}

bool is_brief(GcloudFailure failure) {
  return failure == GcloudFailure::passing || failure == GcloudFailure::network;
}

bool says_group_is_missing(std::string_view messages, const std::string& name) {
  return contains(join(words(messages), " "), "/instanceGroupManagers/" + name + "' was not found");
}

bool put_key_on_vm(std::string_view messages) {
  // Where the VM has the key already, only the try at the project shows.
  return contains(messages, "Updating instance ssh metadata") ||
         (contains(messages, "Updating project ssh metadata") && contains(messages, "failed."));
}

bool sent_key(std::string_view messages) {
  return contains(messages, "Propagating SSH public key") || contains(messages, " ssh metadata") ||
         contains(messages, "Waiting for SSH key to propagate") ||
         contains(messages, "will be executed to generate a key");
}

std::string error_words(std::string_view messages) {
  std::string text = last_error(messages);
  if (text.starts_with("ERROR: (gcloud.") && contains(text, ") ")) text.erase(0, text.find(") ") + 2);
  text = text.substr(0, text.find(" If you would like to report this issue"));
  if (classify_failure(messages) != GcloudFailure::login)
    text = text.substr(0, text.find(" Please run: $ gcloud auth"));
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
    case GcloudFailure::certificate:
      return "gcloud does not trust the server's certificate; behind a proxy, run: gcloud config set "
             "core/custom_ca_certs_file FILE";
    case GcloudFailure::bad_request:
      return "the request for " + name + " is not valid; correct the setting that those words name";
    case GcloudFailure::forbidden_zone:
      return "the project may not have that type in that zone; try another with --tpu_zone or "
             "--fallback_zone";
    case GcloudFailure::full_reservation:
      return "the reservation is full; free a TPU (see tpu-config list), or to keep asking add --wait";
    case GcloudFailure::undeletable:
      return name + " cannot be deleted until that state has passed; then run tpu-config delete";
    case GcloudFailure::network:
      return "gcloud could not reach Google to ask for " + name + "; check this computer's network";
    case GcloudFailure::passing:
      return "the API did not answer for " + name + "; that usually passes soon";
    case GcloudFailure::stockout:
      return "the zone has no capacity just now; to keep asking add --wait, and to try elsewhere "
             "--fallback_zone ZONE";
    case GcloudFailure::quota:
      return "the project is out of quota there; free a TPU (see tpu-config list), or ask Google for more";
    case GcloudFailure::overtaken:
      return name + " changed meanwhile, or another request for it came first";
    case GcloudFailure::other:
      break;
  }
  return "gcloud failed for " + name;
}

std::string explain_tpu_failure(std::string_view messages, const std::string& name) {
  const std::string said = error_words(messages);
  return (said.empty() ? "gcloud ended without a word" : said) + "\n" +
         explain_failure(classify_failure(messages), name);
}

std::string explain_compute_failure(std::string_view messages, const std::string& name) {
  const GcloudFailure failure = classify_failure(messages);
  const std::string cause = cut(explain_tpu_failure(messages, name), '\n').first + "\n";
  if (failure == GcloudFailure::permission)
    return cause + "your account may not do that to " + name +
           "; check --project, and ask for roles/compute.instanceAdmin.v1";
  const bool is_about_tpus = failure == GcloudFailure::not_found || failure == GcloudFailure::stockout;
  return cause + explain_failure(is_about_tpus ? GcloudFailure::other : failure, name);
}

}  // namespace tpu
