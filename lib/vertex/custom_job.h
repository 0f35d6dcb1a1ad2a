#pragma once

#include "job/site.h"
#include "vertex/replies.h"
#include "vertex/service.h"

// The caller defers Ctrl-C around both of these, so that none falls between them.
namespace tpu {

/// Makes exactly one job of this spec. Throws std::runtime_error if there is none.
CustomJob create_custom_job(VertexService& service, const fs::path& spec);

/// Shows the job's states and log until it ends, and gives its last state. It cancels the job at Ctrl-C,
/// or when the reader of stdout leaves. Throws std::runtime_error if it loses sight of the job for good.
CustomJob follow_custom_job(VertexService& service, CustomJob job, Observer& observer);

/// The commands with which the user can follow and cancel the job, a line each.
Strings job_hints(const VertexCommands& commands, const CustomJob& job);

}  // namespace tpu
