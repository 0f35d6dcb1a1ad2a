// What --once takes for the same work, and the stamps of earlier releases.
#include <fmt/format.h>

#include "base/shell.h"
#include "compose/recipe.h"
#include "composing.h"
#include "protocol/requests.h"

namespace tpu {
namespace {

Composition composition_of(const std::string& line) {
  return composition_for(split_quoted(line));
}

/// Whether once.sh lets a run of `steps` be skipped. If not, the run succeeds.
bool is_skipped(const std::string& steps, const std::string& variables = "A=1", bool with_once = true) {
  const std::string calls = R"(is_done_already && exit
    join_family
    [[ -z $once_stamp ]] || printf %s "$generation" >"$once_stamp"
    exit 1)";
  const Variables fields = {{"run", random_hex(8)},
                            {"family", "family"},
                            {"once", with_once ? variables : ""},
                            {"once_identity", "identity of " + steps},
                            {"content", "new-" + steps},
                            {"old_script", "script of " + steps},
                            {"old_content", "old-" + steps}};
  const Captured result =
      run_bash("bases=(.); make_room() { mkdir -p $1/$2; }\n" + worker_code({"once.sh"}, calls, fields));
  CHECK(result.err.empty());
  return result.status == 0;
}

void leave_old_stamp(const Sandbox& box, const std::string& steps, const std::string& variables,
                     const std::string& generation) {
  box.write("once/salt", "salt\n");
  const Captured hashed =
      run_bash(fmt::format(R"(printf '%s\0' salt 'script of {}' {} | sha256sum)", steps, variables));
  box.write("once/" + hashed.out.substr(0, 64), generation);
}

}  // namespace

TEST_CASE("all that decides the effect of the steps is in their identity") {
  const Sandbox box;
  box.write("a", ": $1");
  box.write("b", ": $1");
  box.write("edited/a", ": $2");
  std::set<std::string> seen;
  for (const char* line :
       {"--command ': $1'", "--command ': $1' ':'", "--command ':' ': $1'", "--command ': $1' -- a b",
        "--command ': $1' -- 'a b'", "--command ': $1' -- ''", "--command ': $1' --keep_going",
        "--command ': $1' --workdir w", "--command ': $1' --venv w", "--command ': $1' --upload a",
        "--command ': $1' --install_accelerate", "--command_file a", "--command_file b",
        "--command_file edited/a", "--recipe jax", "--recipe jax version=1", "--recipe accelerate",
        "--recipe python version=3.11 --recipe jax"}) {
    CAPTURE(line);
    CHECK(seen.insert(composition_of(line).identity).second);
  }
  CHECK(composition_of("--recipe python --recipe jax version=latest").identity ==
        composition_of("--recipe jax").identity);
  CHECK(composition_of("--command ': $1' -- a").steps_digest ==
        composition_of("--command ': $1'").steps_digest);
}

TEST_CASE("an identity never changes, since workers and job folders store it") {
  const Sandbox box;
  box.write("list", "a | tee $1");
  CHECK(composition_of("--venv v --recipe jax --command a --command_file list -- b").identity ==
        "cdb40a97e9245255852721e2c7f569c6");
}

TEST_CASE("a built-in recipe counts by its revision, and the user's own by its text") {
  const auto compose_recipe = [](const std::string& text, int revision) {
    const Step step{.kind = Step::Kind::recipe,
                    .label = "recipe r",
                    .text = text,
                    .file_name = "r",
                    .revision = revision};
    return compose({step}, {}, false);
  };
  CHECK(compose_recipe("a", 1).identity == compose_recipe("b", 1).identity);
  CHECK(compose_recipe("a", 1).content == compose_recipe("b", 1).content);
  CHECK(compose_recipe("a", 1).identity != compose_recipe("a", 2).identity);
  CHECK(compose_recipe("a", 0).identity != compose_recipe("b", 0).identity);
  CHECK(compose_recipe("a", 2).old_script.empty());
}

TEST_CASE("whoever changes a built-in recipe decides on its revision") {
  const std::map<std::string, std::string> accepted = {
      {"accelerate", "1 02e54eb9"}, {"apt", "1 c126c39d"},      {"dali", "1 00c56021"},
      {"easydel", "1 2d75a1a9"},    {"free-tpu", "1 2c90ee98"}, {"git", "1 d41d7eea"},
      {"horovod", "1 3963e2a4"},    {"jax", "1 9ede52f0"},      {"pip", "1 5ed989ae"},
      {"py-spy", "1 ea74bd8a"},     {"python", "1 9af26a7a"},   {"ray", "1 649d4e79"},
      {"t5x", "1 290548ca"},        {"t5x-run", "1 80db79de"},  {"torch-xla", "1 7bf05505"},
      {"uv-sync", "1 107272f4"},
  };
  for (const std::string& name : built_in_recipes()) {
    const Recipe recipe = load_recipe(name);
    const std::string found = fmt::format("{} {}", recipe.revision, digest({recipe.script}).substr(0, 8));
    INFO("The script of config/recipes/"
         << name
         << ".toml has changed. If workers that have run it must run it\n"
            "again under --once, raise its `revision` (1 if it has none). If not, and it is still at 1, put "
            "its\n"
            "earlier script in lib/compose/old_stamps.cpp, unless it is there. Then update this table.");
    CHECK((accepted.contains(name) ? accepted.at(name) : "") == found);
  }
}

TEST_CASE("old stamps are looked for under what their release hashed") {
  const Sandbox box;
  box.write("list", "echo $BASH_SOURCE END | tee f");
  box.write("script", "#!/bin/bash\na | tee f\n");
  box.write("marked.toml", "script = \"\"\"a\nb # --once ignores this line\n\"\"\"");
  // Taken from the code of a88f6fd. A line goes only when a recipe in it gets a new revision.
  const std::vector<std::pair<std::string, std::string>> released = {
      {"--install_accelerate --command 'echo a' b", "321db0a759fc51ad97e5506c74a0db24"},
      {"--keep_going --venv v --command 'a | tee b' --upload list", "933529d2231b541da0fbacf03c03270d"},
      {R"(--command 'echo "$@"' -- 'a b' c)", "6ee5638155975e2c913aaf84ae9604fc"},
      {"--command_file script -- a", "7d42fba6de9958b59a0d43b2a6f28292"},
      {"--keep_going --command_file list --command_file script --recipe marked.toml --command a",
       "be5b81ce35995225af49fa2135b7ddc3"},
      {"--workdir w --venv v --recipe marked.toml --command_file list --command_file script",
       "527b6734ba7c5a65ba906ba5a7aa989c"},
      {"--venv v --recipe jax --recipe py-spy --command a", "d07257f490d75410b39ed586ba7f7f70"},
      {"--recipe python version=3.11 --recipe python path=b --recipe pip packages=a",
       "1ed092e0ea44520b943b142518d56dbb"},
      {"--recipe accelerate --recipe torch-xla --recipe easydel", "d404feeaa1255935a69e71068fdb5a6e"},
      {"--recipe horovod --recipe dali --recipe ray --recipe free-tpu", "01ecdba4781451408598ac596c886fdf"},
      {"--recipe git url=u --recipe uv-sync path=p", "46aee0ba978a5ca099a00774ccbdd5f8"},
      {"--recipe t5x --recipe t5x-run model_dir=m tfds_data_dir=d -- a", "60ffd31950e3526aae6623b6a8515ab8"},
  };
  for (const auto& [line, expected] : released) {
    CAPTURE(line);
    const Composition composition = composition_of(line);
    CHECK(digest({composition.old_script, composition.family, composition.old_content}) == expected);
  }
}

TEST_CASE("an old stamp holds, for each set of variables, and is then no longer needed") {
  const Sandbox box;
  // The first release had no families.
  const std::string generation = GENERATE("", "second");
  if (!generation.empty()) box.write("families/family", "old-a second\n");
  leave_old_stamp(box, "a", "A=1", generation);
  leave_old_stamp(box, "a", "A=2", generation);
  const std::vector<fs::path> old_files(fs::directory_iterator("once"), {});

  CHECK_FALSE(is_skipped("a", "A=1", /*with_once=*/false));
  CHECK(is_skipped("a", "A=1"));
  CHECK_FALSE(is_skipped("a", "A=3"));
  CHECK(is_skipped("a", "A=2"));
  for (const fs::path& file : old_files) {
    if (file.filename() != "salt") fs::remove(file);
  }
  CHECK(is_skipped("a", "A=1"));
}

TEST_CASE("an old stamp that other content has undone does not hold") {
  const Sandbox box;
  leave_old_stamp(box, "a", "A=1", "first");
  SECTION("before the upgrade") {
    box.write("families/family", GENERATE("old-b second\n", "old-a third\n"));
  }
  SECTION("after it") {
    box.write("families/family", "old-a first\n");
    if (GENERATE(false, true)) CHECK(is_skipped("a"));
    CHECK_FALSE(is_skipped("b", "A=1", /*with_once=*/GENERATE(false, true)));
  }
  CHECK_FALSE(is_skipped("a"));
  CHECK(is_skipped("a"));
}

}  // namespace tpu
