#pragma once

#include "gcloud/messages.h"
#include "pods/lifecycle.h"

// What a failure of gcloud means to whoever waits for a pod. `text` has the service's words and the remedy.
namespace tpu {

PodState unknown_state(GcloudFailure failure, std::string text);
Refusal refusal_for(GcloudFailure failure, std::string text);

/// Gives what `action` gives, or what `otherwise` makes of the error that it throws: an answer that cannot be
/// read, or a gcloud that cannot be started just now. Bad input and Ctrl-C are let through.
template <typename Action, typename Otherwise>
auto catching_errors(Action action, Otherwise otherwise) -> decltype(action()) {
  try {
    return action();
  } catch (const BadInput&) {
    throw;
  } catch (const std::runtime_error& error) {
    return otherwise(GcloudFailure::other, error.what());
  }
}

}  // namespace tpu
