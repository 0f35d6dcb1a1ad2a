#pragma once

#include "base/health.h"
#include "base/pod.h"
#include "gcloud/argv.h"
#include "gcloud/description.h"
#include "pods/lifecycle.h"
#include "process/capture.h"

// What the API's words for a TPU or a queued resource mean for us, with no I/O.
namespace tpu {

/// One answer of `describe`. The description is empty if the state is unknown.
struct Reading {
  PodState state;
  Description description;
};

/// `name` is for the text. Only NOT_FOUND means that it is absent; any other failure leaves it unknown.
Reading read_answer(const Captured& answer, Resource kind, const std::string& name, UnixMs now);

/// A request can say ACTIVE for minutes after its TPUs have gone, so they decide.
PodState judge_by_nodes(PodState request, const std::vector<PodState>& nodes);

/// Why what we would make is no replacement for what was found. Empty if it is one.
std::string replacement_mismatch(const Description& found, const TargetSpec& target, const CreateSpec& spec);

/// Of the same name in several zones, the index of the one that counts.
size_t foremost(const std::vector<PodState>& states);

/// Whether the slices that we were connected to are still there. `nodes` has the state of each.
Health health_of(const std::vector<Slice>& slices, const std::vector<PodState>& nodes);

/// Whether it will not be ready again unless someone acts.
bool has_ended(const PodState& state);
/// Throws PodGone, or std::runtime_error if it may yet become ready or could not be seen.
void require_ready(const PodState& state);

/// What a create that gcloud failed means, and a delete. A delete of what is not there has succeeded.
Refusal create_refusal(std::string_view messages, const std::string& name);
std::optional<Refusal> delete_refusal(std::string_view messages, const std::string& name);

}  // namespace tpu
