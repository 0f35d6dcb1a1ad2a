#include "job/environment.h"

#include <fmt/format.h>

#include <cstdlib>

#include "base/files.h"
#include "compose/step.h"
#include "config/dotenv.h"

namespace tpu {

Variables resolve_environment(const VariablesPart& spec, const Origins& origin, Problems& problems) {
  Variables variables;
  for (const std::string& path : spec.env_file)
    problems.attempt(origin("env_file"),
                     [&] { read_dotenv(read_text(path, kConfigLimit), path, variables, problems); });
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
  return variables;
}

}  // namespace tpu
