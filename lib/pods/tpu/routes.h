#pragma once

#include "base/backoff.h"
#include "gcloud/argv.h"
#include "gcloud/client.h"
#include "pods/provider.h"

namespace tpu {

/// A name for everything that picks the pod or the login, starting with the target's prefix.
std::string pod_key(const TpuAddress& tpu);

/// Lets gcloud do what it is good at (credentials, keys, addresses, IAP) and takes the ssh commands
/// that it would have run. With `plain_script`, gcloud is started exactly as --debug shows; otherwise
/// it gets "true", which is harmless if it bypasses our link.
std::variant<Pod, RanWithoutUs> capture_routes(Gcloud& gcloud, const TpuAddress& tpu,
                                               const std::optional<std::string>& plain_script);

/// gcloud drops the upload of our key without a word if another change to the TPU is under way. So when a
/// slice refuses the key, this has gcloud look again, a few times, beside the logins that are being retried.
class KeyResender {
 public:
  explicit KeyResender(Gcloud& gcloud) : gcloud_(gcloud) {}

  void on_refused(const TpuAddress& tpu, const std::string& slice);
  void reset() { slices_.clear(); }

 private:
  struct Tries {
    Backoff pauses{.first = std::chrono::seconds(4)};
    Time next;
    Loop::Pending running;
  };

  Gcloud& gcloud_;
  std::map<std::string, Tries> slices_;
};

}  // namespace tpu
