#pragma once

#include <map>

#include "config/settings.h"
#include "run/task.h"

// Builds the bash programs that workers run, from the files in run/worker/ and quoted values.
namespace tpu {

using Variables = std::map<std::string, std::string>;

std::string assignments(const Variables& variables);

/// The program of an errand: `calls` may use the functions of run/worker/`file`.
std::string errand_program(std::string_view file, const std::string& calls,
                           const std::string& variables = "");
/// The errand whose answers parse_records reads.
std::string list_program();
/// An errand that only shows that the worker answers.
std::string ping_program();
Task errand_task(const Settings& settings, const std::string& program);

/// All that a worker needs to know to start a script.
struct Launch {
  std::string run;  ///< Its id.
  std::string script;
  std::string title;  ///< For the list of runs.
  std::string ranks;  ///< Of the chosen workers, so that attach can tell which should have a record.
  size_t pod_size = 0;
  Variables environment;  ///< The user's, and what --peers adds.
  std::string host_file;  ///< Relative to the home, with --peer_ssh.
  std::string uploads_digest;
};

std::string new_run_id();
Task start_task(const Settings& settings, const Launch& launch);
Task follow_task(const Settings& settings, const std::string& run, const std::string& token);
/// Also ends what a finished run left behind.
Task stop_task(const Settings& settings, const std::string& run, const std::string& token);

}  // namespace tpu
