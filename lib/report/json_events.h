#pragma once

#include "base/channel.h"
#include "protocol/records.h"

// The lines of --output json. Programs depend on these keys: add to them, never change them.
namespace tpu {

std::string line_event(const WorkerId& id, Channel channel, std::string_view text, bool whole);
std::string result_event(const Result& result);
/// After --detach.
std::string detached_event(const std::string& run);
/// For `runs`: one run on one worker.
std::string run_event(const RunRecord& run, const WorkerRecord& worker);
/// For `stop`, whose errand gave `result`.
std::string stop_event(const std::string& run, const Result& result);
std::string fetch_event(const Result& result);
/// For `doctor`. `status` is "ok", "note" or "problem".
std::string check_event(std::string_view subject, std::string_view status, const Trouble& finding);
/// What ended the verb as a whole, or befell the whole pod.
std::string error_event(std::string_view message, int exit_status);

}  // namespace tpu
