#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/duration.h"
#include "base/text.h"

namespace tpu {

enum class StepKind { recipe, command, file };

/// A step as the user asked for it: a recipe with its parameters, a command, or a file's path.
struct StepRequest {
  StepKind kind;
  std::string value;
  std::string origin;
};

/// Everything that flags and config files decide. table.cpp says what each member means.
struct Settings {
  std::string tpu_name, tpu_zone, project, queued_resource, node, worker, tpu_type;
  Strings hosts;
  std::optional<int> num_tpu_hosts;
  Duration wait{};

  std::vector<StepRequest> steps;
  std::string accelerate_version, workdir, venv;
  bool install_accelerate = false, keep_going = false, sudo = false, once = false;

  Strings upload, env;
  bool upload_delete = false, peers = false, peer_ssh = false;

  std::string name;
  bool detach = false, replace = false, fail_fast = false;
  Duration timeout{}, grace{};
  std::optional<int> parallel;

  std::string output, log_dir;
  std::optional<int> tail;
  bool verbose = false;

  std::string ssh_key_file;
  Strings ssh_flag, forward;
  bool use_alpha = false, internal_ip = false, tunnel_through_iap = false, gcloud_only = false;
  Duration connect_timeout{}, persist{};

  std::string config_file;
  Strings profile;
  bool debug = false, show_config = false, help = false, version = false;

  Strings operands;         ///< The verb's own words.
  Strings arguments;        ///< The words after "--".
  Strings files_read;       ///< Config files, in the order they were merged.
  bool incomplete = false;  ///< A config file could not be read, so what is missing may be in it.
  Strings withheld;         ///< Variables whose value came in a flag.
  std::map<std::string, std::string> origins;  ///< By key: "path:line" or "--flag".

  /// Where a value came from, to start a message with.
  std::string origin(const std::string& key) const {
    const auto found = origins.find(key);
    return found == origins.end() ? "" : found->second;
  }
};

}  // namespace tpu
