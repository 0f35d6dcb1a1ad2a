#pragma once

#include "base/channel.h"
#include "base/duration.h"
#include "base/text.h"

// What gcloud prints under --format=json. Each parser takes one object or a list, and leaves out what
// it cannot use; it gives nothing if the text is not JSON of that kind.
namespace tpu {

struct CloudBuild {
  std::string id, status;
  std::string source;  ///< The uploaded folder's name in the bucket.
  std::string digest;  ///< Of the image that it pushed, if it says.
  std::string cause, log_url;

  bool has_ended() const;
};

struct CustomJob {
  std::string name;
  std::string state;  ///< Without JOB_STATE_.
  std::string error;
  UnixMs created = 0, started = 0, ended = 0;
  Duration timeout = std::chrono::days(7);  ///< Vertex AI's, where the spec has none.
  int hosts = 1;

  bool has_ended() const;
  /// No state stands for that.
  bool reached_timeout() const { return started > 0 && Duration(ended - started) >= timeout; }
};

struct LogEntry {
  std::string id;
  UnixMs time = 0;
  std::optional<size_t> replica;  ///< None for the service's own words.
  Channel channel = kOut;
  std::string text;
};

std::optional<std::vector<CloudBuild>> parse_builds(std::string_view text);
std::optional<std::vector<CustomJob>> parse_custom_jobs(std::string_view text);
std::optional<std::vector<LogEntry>> parse_log_entries(std::string_view text);

}  // namespace tpu
