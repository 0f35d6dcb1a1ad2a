#include "report/json_events.h"

#include <nlohmann/json.hpp>

namespace tpu {
namespace {

using Json = nlohmann::ordered_json;

Json event(std::string_view kind, const WorkerId& id) {
  return {{"event", kind}, {"slice", id.slice}, {"worker", id.worker}};
}

void add_outcome(const Result& result, Json& json) {
  json["status"] = name_of(result.status());
  json["exit_code"] = result.exit_code() ? Json(*result.exit_code()) : Json();
  json["seconds"] = static_cast<double>(result.elapsed.count()) / 1000;
  if (!result.trouble.cause.empty()) json["reason"] = result.trouble.cause;
  if (result.is<Skipped>()) json["skipped"] = true;
  if (result.is<Detached>()) json["detached"] = true;
  if (result.may_be_running()) json["confirmed"] = false;
  if (!result.output_complete()) json["output_complete"] = false;
}

std::string as_line(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

std::string line_event(const WorkerId& id, Channel channel, std::string_view text, bool whole) {
  Json json = event("line", id);
  json["stream"] = channel == kOut ? "stdout" : "stderr";
  json["text"] = text;
  if (!whole) json["continued"] = true;
  return as_line(json);
}

std::string result_event(const Result& result) {
  Json json = event("result", result.id);
  add_outcome(result, json);
  return as_line(json);
}

std::string detached_event(const std::string& run) {
  return as_line({{"event", "detached"}, {"id", run}});
}

std::string run_event(const RunRecord& run, const WorkerId& id, const std::optional<Result>& state) {
  Json json = event("run", id);
  json["id"] = run.id;
  json["name"] = run.name.empty() ? Json() : Json(run.name);
  json["started"] = run.started / 1000;
  json["status"] = run.readable ? "running" : "unknown";
  if (state && run.readable) add_outcome(*state, json);
  return as_line(json);
}

}  // namespace tpu
