#include "ssh/flags.h"

#include "base/files.h"

namespace tpu {

Strings ssh_flag_words(const ConnectionSpec& connection) {
  return words(join(connection.ssh_flag, " "));
}

std::string ssh_config_text(const Strings& flags) {
  fs::path path = home_folder() / ".ssh/config";
  for (size_t i = 0; i < flags.size(); ++i) {
    if (flags[i].starts_with("-F"))
      path = flags[i] == "-F" && i + 1 < flags.size() ? flags[i + 1] : flags[i].substr(2);
  }
  return read_or_empty(path);
}

}  // namespace tpu
