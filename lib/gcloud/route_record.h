#pragma once

#include <optional>

#include "base/files.h"
#include "base/pod.h"

// gcloud's "ssh" is this binary under another name. It records how gcloud would reach the worker.
namespace tpu {

/// Names the folder that has the link and takes the records.
constexpr const char* kRouteFolder = "TPU_CONFIG_ROUTE_FOLDER";

/// One word, which gcloud gives where OS Login wants a certificate.
constexpr std::string_view kCertificateOption = "-o CertificateFile=";

struct CapturedRoute {
  std::string node_id;
  Route route;
};

/// Reads the arguments that gcloud gave ssh. Nothing if they are not a connection to a TPU worker.
std::optional<CapturedRoute> parse_route(const Strings& arguments);

/// Acts as ssh: records a route and gives 0, or becomes the real ssh.
int stand_in_for_ssh(const Strings& arguments);

/// The routes recorded in `folder`, by worker.
std::vector<CapturedRoute> read_routes(const fs::path& folder);
/// The route that `gcloud compute ssh` recorded there, if it did.
std::optional<Route> read_vm_route(const fs::path& folder);

}  // namespace tpu
