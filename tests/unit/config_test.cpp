#include "config/show.h"
#include "config/values.h"
#include "support.h"

namespace tpu {
namespace {

Strings step_values(const Settings& settings) {
  Strings values;
  for (const StepRequest& step : settings.steps) values.push_back(step.value);
  return values;
}

}  // namespace

TEST_CASE("each layer wins over the one before") {
  const Sandbox box;
  box.write("home/.cache/huggingface/accelerate/default_config.yaml",
            "tpu_name: one\ntpu_zone: z1\ndebug: true\n");
  CHECK(settings_from({}).tpu_name == "one");
  CHECK_FALSE(settings_from({}).debug);
  box.write("home/.config/tpu-config/config.toml", "tpu_name = 'two'\nuse_alpha = true\n");
  CHECK(settings_from({}).tpu_name == "two");
  box.write("tpu-config.toml",
            "tpu_name = 'three'\n[profile.a]\ntpu_name = 'four'\n[profile.b]\ntpu_name = 'five'");
  CHECK(settings_from({}).tpu_name == "three");
  CHECK(settings_from({"--profile", "b", "--profile", "a"}).tpu_name == "four");

  const Settings settings = settings_from({"--profile", "a", "--tpu-name=six", "--no_use_alpha"});
  CHECK(settings.tpu_name == "six");
  CHECK(settings.tpu_zone == "z1");
  CHECK_FALSE(settings.use_alpha);
  CHECK(settings.files_read.size() == 3);

  box.write("other.toml", "project = 'p'");
  CHECK(settings_from({"--config_file", "other.toml"}).tpu_name.empty());
}

TEST_CASE("steps keep the order of the flags, and a later layer replaces them all") {
  const Sandbox box;
  box.write("tpu-config.toml",
            "command_file = 'f'\ncommands = ['c']\nrecipes = ['r']\n[profile.none]\ncommands = []");
  CHECK(step_values(settings_from({})) == Strings{"r", "c", "f"});
  CHECK(settings_from({"--profile", "none"}).steps.empty());
  CHECK(step_values(settings_from({"--command", "a", "b", "--command_file", "x", "--recipe", "pip",
                                   "packages=p q", "--command", "c"})) ==
        Strings{"a", "b", "x", "pip 'packages=p q'", "c"});
}

TEST_CASE("a later way to name the machines replaces an earlier one") {
  const Sandbox box;
  box.write("tpu-config.toml", "tpu_name = 'tpu'");
  CHECK(settings_from({"--hosts", "a"}).tpu_name.empty());
  CHECK_THROWS_WITH(settings_from({"--hosts", "a", "--tpu_name", "t"}), Has("keep one"));
}

TEST_CASE("variables add up across layers") {
  const Sandbox box;
  box.write("tpu-config.toml", "env = ['TOKEN', 'A=1']");
  CHECK(settings_from({"--env", "A=2"}).env == Strings{"TOKEN", "A=2"});
}

TEST_CASE("local paths start at a TOML file, and at the current folder in YAML") {
  const Sandbox box;
  box.write("sub/c.toml",
            "command_file = 'a.sh'\nupload = ['src:dest']\nhosts = '@h'\nlog_dir = '~/logs'\n"
            "recipes = ['./r.toml x=1']\nworkdir = 'w'");
  const Settings settings = settings_from({"--config_file", "sub/c.toml"});
  CHECK(step_values(settings) == Strings{"sub/./r.toml x=1", "sub/a.sh"});
  CHECK(settings.upload == Strings{"sub/src:dest"});
  CHECK(settings.hosts == Strings{"@sub/h"});
  CHECK(settings.log_dir == box.path / "home/logs");
  CHECK(settings.workdir == "w");
  box.write("sub/c.yaml", "commands: [unused]\ncommand_file: a.sh");
  CHECK(step_values(settings_from({"--config_file", "sub/c.yaml"})) == Strings{"a.sh"});
}

TEST_CASE("accelerate's files") {
  const Sandbox box;
  box.write("c.yaml",
            "tpu_name: t\ntpu_zone: null\ncommand_file: null\ncommands:\n- - a\n  - b\n- c\nfp16: {x: 1}\n");
  CHECK(step_values(settings_from({"--config_file", "c.yaml"})) == Strings{"a", "b", "c"});
  box.write("c.json", "{\n\t\"commands\": [\"echo \\ud83d\\ude00\\n\\\"q\\\"\"], \"tpu_zone\": null}");
  CHECK(step_values(settings_from({"--config_file", "c.json"})) == Strings{"echo \xF0\x9F\x98\x80\n\"q\""});
  box.write("bad.yaml", "tpu_name: t\ncommands:\n- echo a: b\n");
  CHECK_THROWS_WITH(settings_from({"--config_file", "bad.yaml"}), Has("bad.yaml:3: commands must be"));
}

TEST_CASE("a discovered file cannot run local programs") {
  const Sandbox box;
  box.write("tpu-config.toml", "[profile.x]\nssh_flag = ['-oProxyCommand=x']\nhosts = 'a'");
  CHECK_THROWS_WITH(settings_from({}), Has("tpu-config.toml:2: a discovered file may not set ssh_flag") &&
                                           Has("tpu-config.toml:3: a discovered file may not set hosts"));
  CHECK(settings_from({"--config_file", "tpu-config.toml", "--profile", "x"}).hosts == Strings{"a"});
}

TEST_CASE("mistakes are named together, each with its place") {
  const Sandbox box;
  box.write("tpu-config.toml", "\ntpu_zon = 'z'\nsudo = 'yes'\n[profile.idle]\ngrace = 'soon'\n");
  CHECK_THROWS_WITH(
      settings_from(
          {"--tpu_zone", "--debug", "word", "--zone", "z", "--tpu_name=-x", "--output", "xml", "--project="}),
      Has("tpu-config.toml:2: unknown key \"tpu_zon\"; did you mean \"tpu_zone\"?") &&
          Has("tpu-config.toml:3: sudo must be true or false") && Has("tpu-config.toml:5: grace: \"soon\"") &&
          Has("--tpu_zone: needs a value") && Has("stray word \"word\"") &&
          Has("unknown flag \"--zone\"; did you mean \"--tpu_zone\"?") && Has("--tpu_name: \"-x\"") &&
          Has("not one of lines, fold") && Has("--project: is empty"));
}

TEST_CASE("a mistyped secret is not repeated in the message") {
  const Sandbox box;
  for (const Strings& argv : {Strings{"--env", "TOKEN", "hunter2"}, Strings{"--env", "hunter2!"},
                              Strings{"--env", "A=1", "B=hunter2"}, Strings{"--evn=A=hunter2"},
                              Strings{"--evn", "A=hunter2"}, Strings{"A=hunter2"}}) {
    CHECK_THROWS_WITH(settings_from(argv), !Has("hunter2"));
  }
}

TEST_CASE("shown settings load back the same from any folder") {
  const Sandbox box;
  const Settings given =
      settings_from({"--tpu_name", "me@t", "--command_file", "a.sh", "--command", "echo \"a\\b\"\n\tc",
                     "--recipe", "pip", "packages=a b", "--timeout", "1h30m", "--parallel", "3", "--sudo",
                     "--upload", "src:d", "--env", "TOKEN=hunter2"});
  const std::string shown = show_config(given);
  CHECK_THAT(shown, Has("tpu_name = \"me@t\"  # --tpu_name") && Has("grace = \"30s\"  # default") &&
                        !Has("hunter2"));
  box.write("elsewhere/saved.toml", shown);
  const Settings loaded = settings_from({"--config_file", "elsewhere/saved.toml"});
  CHECK(step_values(loaded) == Strings{box.path / "a.sh", given.steps[1].value, given.steps[2].value});
  CHECK(loaded.timeout == given.timeout);
  CHECK(loaded.parallel == 3);
  CHECK(loaded.sudo);
  CHECK(loaded.upload == Strings{box.path / "src:d"});
  CHECK(loaded.env == Strings{"TOKEN"});
}

TEST_CASE("accelerate's version spec") {
  CHECK(accelerate_requirement("latest") == Strings{"accelerate", "-U"});
  CHECK(accelerate_requirement("dev") == Strings{"git+https://github.com/huggingface/accelerate.git"});
  CHECK(accelerate_requirement("1.2.0") == Strings{"accelerate==1.2.0"});
  CHECK(accelerate_requirement("1.0.0rc1") == Strings{"accelerate==1.0.0rc1"});
  CHECK(accelerate_requirement(">=1.0, <2") == Strings{"accelerate>=1.0, <2"});
  for (const char* bad : {"newest", "1.2; reboot", ">=", "1.", "=1.0", "1.0,2.0"}) {
    CHECK_THROWS_AS(accelerate_requirement(bad), BadInput);
  }
}

TEST_CASE("the workers of each TPU type") {
  const std::map<std::string, int> expected = {{"v2-8", 1},         {"v3-32", 4},   {"v4-16", 2},
                                               {"v5p-128", 16},     {"v5e-1", 1},   {"v6e-8", 1},
                                               {"v5litepod-16", 4}, {"v6e-256", 64}};
  for (const auto& [type, workers] : expected) CHECK(workers_of_type(type) == workers);
  for (const char* bad : {"v4", "v4-12", "v9-8", "v4-0"}) CHECK_THROWS_AS(workers_of_type(bad), BadInput);
}

}  // namespace tpu
