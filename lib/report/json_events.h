#pragma once

#include "base/channel.h"
#include "protocol/records.h"

// The lines of --output json. Programs depend on these keys: add to them, never change them.
namespace tpu {

std::string line_event(const WorkerId& id, Channel channel, std::string_view text, bool whole);
std::string result_event(const Result& result);
/// After --detach.
std::string detached_event(const std::string& run);
/// For `runs`: one run on one worker. With no `state` it is running.
std::string run_event(const RunRecord& run, const WorkerId& id, const std::optional<Result>& state);

}  // namespace tpu
