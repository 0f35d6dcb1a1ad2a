#include "vertex/replies.h"

#include <nlohmann/json.hpp>

#include "base/ranges.h"
#include "gcloud/description.h"

namespace tpu {
namespace {

using Reply = nlohmann::ordered_json;

/// The string at a path such as "/error/message"; empty if there is none.
std::string string_at(const Reply& reply, const char* path) {
  const Reply::json_pointer pointer(path);
  return reply.contains(pointer) && reply.at(pointer).is_string() ? reply.at(pointer).get<std::string>() : "";
}

UnixMs time_at(const Reply& reply, const char* path) {
  const std::string text = string_at(reply, path);
  const std::string fraction = cut(cut(text, '.').second, 'Z').first + "000";
  return parse_timestamp(text) + parse_time(fraction.substr(0, 3));
}

/// As job_spec told them to the steps.
int hosts_in(const Reply& job) {
  const Reply::json_pointer variables("/jobSpec/workerPoolSpecs/0/containerSpec/env");
  if (!job.contains(variables)) return 1;
  for (const Reply& variable : job.at(variables)) {
    const auto value = parse_number(string_at(variable, "/value"));
    if (value && string_at(variable, "/name") == "TPU_CONFIG_SIZE")
      return static_cast<int>(std::clamp<std::uint64_t>(*value, 1, kMostWorkers));
  }
  return 1;
}

/// Ids go into commands and filters.
bool is_api_name(const std::string& name) {
  return made_of(name, "-_./:") && !name.starts_with('-');
}

template <typename Item, typename Read>
std::optional<std::vector<Item>> parse_each(std::string_view text, Read read) {
  Reply reply = Reply::parse(text, nullptr, /*allow_exceptions=*/false);
  if (reply.is_object()) reply = Reply::array({reply});
  if (!reply.is_array()) return std::nullopt;
  std::vector<Item> items;
  for (const Reply& one : reply) {
    if (std::optional<Item> item = read(one)) items.push_back(std::move(*item));
  }
  return items;
}

}  // namespace

bool CloudBuild::has_ended() const {
  return std::ranges::count(words("SUCCESS FAILURE INTERNAL_ERROR TIMEOUT CANCELLED EXPIRED"), status) != 0;
}

bool CustomJob::has_ended() const {
  return std::ranges::count(words("SUCCEEDED FAILED CANCELLED EXPIRED PARTIALLY_SUCCEEDED"), state) != 0;
}

std::optional<std::vector<CloudBuild>> parse_builds(std::string_view text) {
  return parse_each<CloudBuild>(text, [](const Reply& reply) {
    CloudBuild build{.id = string_at(reply, "/id"),
                     .status = string_at(reply, "/status"),
                     .source = string_at(reply, "/source/storageSource/object"),
                     .digest = string_at(reply, "/results/images/0/digest"),
                     .cause = string_at(reply, "/failureInfo/detail"),
                     .log_url = string_at(reply, "/logUrl")};
    if (build.cause.empty()) build.cause = string_at(reply, "/statusDetail");
    if (!is_api_name(build.digest)) build.digest.clear();
    return is_api_name(build.id) ? std::optional(build) : std::nullopt;
  });
}

std::optional<std::vector<CustomJob>> parse_custom_jobs(std::string_view text) {
  return parse_each<CustomJob>(text, [](const Reply& reply) {
    CustomJob job{.name = string_at(reply, "/name"),
                  .state = replace_all(string_at(reply, "/state"), "JOB_STATE_", ""),
                  .error = string_at(reply, "/error/message"),
                  .created = time_at(reply, "/createTime"),
                  .started = time_at(reply, "/startTime"),
                  .ended = time_at(reply, "/endTime")};
    // The cap keeps the milliseconds in range.
    if (const auto seconds = parse_number(cut(string_at(reply, "/jobSpec/scheduling/timeout"), 's').first))
      job.timeout = std::chrono::seconds(std::min<std::uint64_t>(*seconds, 1'000'000'000'000));
    job.hosts = hosts_in(reply);
    return is_api_name(job.name) ? std::optional(job) : std::nullopt;
  });
}

std::optional<std::vector<LogEntry>> parse_log_entries(std::string_view text) {
  return parse_each<LogEntry>(text, [](const Reply& reply) {
    // Vertex AI logs stderr as ERROR, and a line of JSON as its fields.
    LogEntry entry{.id = string_at(reply, "/insertId"),
                   .time = time_at(reply, "/timestamp"),
                   .channel = string_at(reply, "/severity") == "ERROR" ? kErr : kOut,
                   .text = string_at(reply, "/textPayload") + string_at(reply, "/jsonPayload/message")};
    if (reply.contains("jsonPayload") && !reply["jsonPayload"].contains("message"))
      entry.text = reply["jsonPayload"].dump();
    const std::string task = string_at(reply, "/resource/labels/task_name");
    if (task != "service") entry.replica = parse_number(task.substr(task.rfind('-') + 1)).value_or(0);
    return reply.is_object() ? std::optional(entry) : std::nullopt;
  });
}

}  // namespace tpu
