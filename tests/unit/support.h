#pragma once

#include <cstdlib>
#include <random>

#include "base/digest.h"
#include "catch.h"
#include "config/load.h"
#include "process/capture.h"

namespace tpu {

/// An empty current folder and home, so that no real config file is found.
class Sandbox {
 public:
  Sandbox() {
    fs::create_directories(path);
    fs::current_path(path);
    setenv("HOME", (path / "home").c_str(), 1);
    for (const char* name : {"HF_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "BASH_ENV"})
      unsetenv(name);
    fs::create_directory("home");
  }
  ~Sandbox() {
    fs::current_path(path.parent_path());
    fs::remove_all(path);
  }

  void write(const fs::path& name, std::string_view text) const {
    fs::create_directories((path / name).parent_path());
    write_file(path / name, text);
  }

  const fs::path path = fs::canonical(fs::temp_directory_path()) / ("tpu-config-test-" + random_hex(12));
};

/// Throws BadInput with every problem.
inline Settings settings_from(const Strings& argv) {
  Problems problems;
  Settings settings = load_settings(parse_command_line(argv, problems), problems);
  problems.throw_if_any();
  return settings;
}

inline Captured run_bash(const std::string& script) {
  Loop loop;
  return capture(loop, {{"bash", "--norc", "-c", script}});
}

/// Text made mostly of what shells treat specially. The caller fixes the seed.
inline std::string awkward_text(std::mt19937& random, size_t longest) {
  const Strings pieces = {"'", "\"", "\\", "$", "`",     " ",     "\n", "\t",  "\r",      "!", "#",  "~", "*",
                          "=", ";",  "&",  "(", "{a,b}", "$(id)", "é",  "END", "\nEND\n", "-", "%s", "a"};
  std::string text;
  for (size_t count = random() % longest; count > 0; --count) {
    text += random() % 4 != 0 ? pieces[random() % pieces.size()]
                              : std::string(1, static_cast<char>(1 + random() % 255));
  }
  return text;
}

}  // namespace tpu
