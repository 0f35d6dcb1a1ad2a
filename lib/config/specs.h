#pragma once

#include <map>
#include <optional>

#include "base/duration.h"
#include "base/text.h"

// The parts of the settings, so that each folder takes only what it uses. table.cpp says what each
// member means.
namespace tpu {

/// Which machines.
struct TargetSpec {
  std::string tpu_name, tpu_zone, project, queued_resource, instance_group, region, node, worker, tpu_type;
  Strings hosts, fallback_zone;
  std::optional<int> num_tpu_hosts;
  Duration wait{};
};

/// What a new TPU is to be like, beyond its name, zone and type.
struct CreateSpec {
  bool spot = false;
  std::string runtime_version, topology;
  Strings create_flag;
  std::optional<int> slices;
};

/// For --restarts unlimited.
constexpr int kUnlimited = 2'000'000'000;

/// What is to be done before, between and after a job's attempts.
struct KeepSpec {
  bool create = false;
  std::string setup, delete_after, on_event;
  std::optional<int> restarts, retries;
  Duration deadline{}, settle{}, linger{}, fetch_every{};
  Strings fetch;

  bool relaunches() const { return restarts.value_or(0) > 0 || retries.value_or(0) > 0; }
  /// Whether something hangs on telling an end from a preemption.
  bool settles() const { return relaunches() || !delete_after.empty(); }
  bool needs_keeper() const {
    return settles() || !on_event.empty() || !fetch.empty() || deadline > Duration::zero();
  }
};

/// The container image of a Vertex AI job.
struct ImageSpec {
  std::string image, base_image;
  bool rebuild = false;
};

/// How to reach them.
struct ConnectionSpec {
  std::string ssh_key_file;
  Strings ssh_flag, forward;
  bool use_alpha = false, internal_ip = false, tunnel_through_iap = false, gcloud_only = false;
  Duration connect_timeout{}, persist{};
};

enum class StepKind { recipe, command, file };

/// A step as the user asked for it: a recipe with its parameters, a command, or a file's path.
struct StepRequest {
  StepKind kind;
  std::string value;
  std::string origin;
};

/// What the script is made of.
struct StepSpec {
  std::vector<StepRequest> steps;
  Strings arguments;  ///< The words after "--".
  std::string accelerate_version, workdir, venv;
  bool install_accelerate = false, keep_going = false;
};

/// What the script is given, and how it is run.
struct JobSpec {
  Strings upload, upload_exclude, env, env_file;
  Strings never_upload;  ///< Local paths: the files of --env_file, and the folders of --fetch and --log_dir.
  bool upload_delete = false, upload_direct = false, peers = false, peer_ssh = false, sudo = false,
       once = false;
  std::string name;
  bool detach = false, replace = false, fail_fast = false;
  Duration timeout{}, stall_timeout{}, detach_after{}, grace{};
  std::string fail_on, interactive;
  bool send_stdin = false;
  std::optional<int> parallel;
};

/// What is shown of it.
struct OutputSpec {
  std::string output, log_dir;
  bool timestamps = false, verbose = false;
};

/// Which part of a run's output is wanted.
struct LogSpec {
  std::optional<int> tail, attempt;
  Duration since{};
  std::string grep;
  bool follow = false, keeper_log = false;
};

/// Where each value came from, to start a message with.
struct Origins {
  std::map<std::string, std::string> by_key;  ///< "path:line" or "--flag".

  /// Empty for a default.
  std::string operator()(const std::string& key) const {
    const auto found = by_key.find(key);
    return found == by_key.end() ? "" : found->second;
  }
  bool is_flag(const std::string& key) const { return (*this)(key).starts_with("--"); }
};

}  // namespace tpu
