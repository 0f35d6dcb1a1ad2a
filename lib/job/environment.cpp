#include "job/environment.h"

#include <fmt/format.h>

#include <cstdlib>

#include "base/files.h"
#include "compose/step.h"
#include "config/dotenv.h"

namespace tpu {
namespace {

/// The time that bash takes to start a program grows with the square of their number.
constexpr size_t kMostVariables = 5000;
/// A pointer, "=" and NUL.
constexpr size_t kBytesForEachVariable = 10;

}  // namespace

Variables resolve_environment(const VariablesPart& spec, const Origins& origin, Problems& problems,
                              Problems* warnings) {
  Variables variables;
  for (const std::string& path : spec.env_file)
    problems.attempt(origin("env_file"), [&] {
      read_dotenv(read_text(path, kConfigLimit), path, variables, problems, warnings);
    });
  for (const std::string& entry : spec.env) {
    const auto [name, given] = cut(entry, '=');
    const char* value = contains(entry, "=") ? given.c_str() : std::getenv(name.c_str());
    if (value == nullptr) {
      problems.add(origin("env"), fmt::format("{0} is not set here; export it, or give {0}=VALUE", name));
    } else if ((variables[name] = value).size() > kStringLimit) {  // Linux would refuse to start any program.
      problems.add(origin("env"),
                   fmt::format("{} is over the limit of {}", name, format_bytes(kStringLimit)));
    }
  }
  size_t size = 0;
  for (const auto& [name, value] : variables) size += name.size() + value.size() + kBytesForEachVariable;
  if (variables.size() > kMostVariables || size > kVariablesLimit) {
    problems.add(
        origin(spec.env.empty() ? "env_file" : "env"),
        fmt::format("{} come to {}, and the limit is {} variables or {}; send the rest with --upload",
                    counted(variables.size(), "variable"), format_bytes(size), kMostVariables,
                    format_bytes(kVariablesLimit)));
  }
  return variables;
}

}  // namespace tpu
