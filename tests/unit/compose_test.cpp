#include "compose/composer.h"
#include "compose/steps.h"
#include "support.h"

namespace tpu {
namespace {

std::string string_for(const Strings& argv) {
  const Settings settings = settings_from(argv);
  Problems problems;
  const std::vector<Step> steps = gather_steps(settings, problems);
  problems.throw_if_any();
  return compose(steps, settings, !settings.upload.empty()).text;
}

Captured run_steps(const Strings& argv) {
  return run_bash(string_for(argv));
}

}  // namespace

TEST_CASE("simple commands read as accelerate's line does") {
  const Sandbox box;
  CHECK(string_for({"--install_accelerate", "--command", "echo 'a; b'", "ls $HOME"}) ==
        "set -e; cd /usr/share; pip install accelerate -U; echo 'a; b'; ls $HOME");
  CHECK(string_for({"--keep_going", "--command", "a", "b"}) == "cd /usr/share; a; b");
  CHECK(string_for({"--install_accelerate", "--accelerate_version", ">=1.0,<2"}) ==
        "set -e; cd /usr/share; pip install 'accelerate>=1.0,<2'");
}

TEST_CASE("a file means what bash says it means, and swallows nothing after it") {
  const Sandbox box;
  const std::string text =
      GENERATE("# comment\n\necho a\n", "cat <<END\n$((1+1))\nEND\n", "f() {\n echo $1\n}\nf é",
               "echo a \\\n b\n", "echo a;", "for i in 1 2; do\n case $i in 1) echo x;; esac\ndone\n",
               "if false; then :\nelse echo n\nfi", "echo a # last", "cat <<OPEN\nnever closed\n", "true &",
               "echo \"it's\" '$x' `echo b`", "x=$(false; echo a); echo $x", "set +e; false; echo on",
               "[[ $BASH_SOURCE != \"$0\" ]] || echo main", "exec 9>/dev/null; echo a >&9",
               "false && echo no\necho yes");
  CAPTURE(text);
  box.write("list", text);
  box.write("script", "#!/bin/bash\n" + text);
  const std::string expected = run_bash("bash ./list").out + "next\n";
  for (const Strings& step :
       {Strings{"--command_file", "list"}, {"--command_file", "script"}, {"--command", text}}) {
    const Captured result = run_steps({step[0], step[1], "--command", "echo next"});
    CHECK(result.out == expected);
    CHECK(result.status == 0);
  }
}

TEST_CASE("any text reaches the worker as written") {
  const Sandbox box;
  std::mt19937 random(3);
  for (int i = 0; i < 40; ++i) {
    const std::string text = "#!/bin/cat\n" + replace_all(awkward_text(random, 80), "\r", "") + "\n";
    box.write("script", text);
    const Strings arguments = {awkward_text(random, 9), awkward_text(random, 9)};
    REQUIRE(run_steps({"--command_file", "script", "--command", "printf '<%s>' \"$@\"", "--", arguments[0],
                       arguments[1]})
                .out == text + "<" + arguments[0] + "><" + arguments[1] + ">");
  }
}

TEST_CASE("a step that ends non-zero stops the run") {
  const Sandbox box;
  const std::string failing =
      GENERATE("false", "false && true", "! true", "set +e; false", "trap - ERR; set +e; (exit 1)",
               "false; true", "f() { false; echo no; }; f", "echo 'open", "if", "exit 1");
  CAPTURE(failing);
  const Captured result = run_steps({"--command", failing, "echo after"});
  CHECK(result.out.empty());
  CHECK(result.status != 0);
}

TEST_CASE("the message names the line, once") {
  const Sandbox box;
  box.write("setup.txt", "# set up\n\nf() {\n  test 1 = 2\n}\n(true)\nf\n");
  CHECK(run_steps({"--command_file", "setup.txt"}).err == "tpu-config: exit 1 at setup.txt:4: test 1 = 2\n");
  CHECK(run_steps({"--command", "(\n  true\n  false\n)"}).err == "tpu-config: exit 1 at command 1:4\n");
  // Line 1 of the first command is not line 1 of the second.
  CHECK(run_steps({"--command", "g() { false; }", "true\ng"}).err ==
        "tpu-config: exit 1 at command 2: false\n");
  CHECK(run_steps({"--command", "false && true"}).err == "tpu-config: exit 1 at command 1\n");
}

TEST_CASE("a list shares the shell and a script has its own") {
  const Sandbox box;
  box.write("list", "cd /tmp; export A=1; declare B=2");
  box.write("my script.sh", "#!/bin/bash -eu\ncd /; export A=3; echo \"${0##*/} $-\"; exit 0\necho no");
  CHECK(
      run_steps({"--command_file", "list", "--command_file", "my script.sh", "--command", "echo $PWD $A $B"})
          .out == "my script.sh ehuB\n/tmp 1 2\n");
  box.write("seven", "#!/bin/sh\nfalse\nexit 7");
  const Captured result = run_steps({"--command_file", "seven", "--command", "echo after"});
  CHECK(result.status == 7);
  CHECK(result.out.empty());
}

TEST_CASE("where a run starts") {
  const Sandbox box;
  box.write("script", "#!/bin/sh\npwd");
  const std::string home = (box.path / "home").string() + "\n";
  CHECK(run_steps({"--command", "pwd"}).out == "/usr/share\n");
  CHECK(run_steps({"--command_file", "script"}).out == home);
  CHECK(run_steps({"--command", "pwd", "--upload", "script"}).out == home);
  CHECK(run_steps({"--command", "pwd", "--workdir", "."}).out == home);
  CHECK(run_steps({"--command", "pwd", "--workdir", "missing", "--keep_going"}).out.empty());
}

TEST_CASE("--keep_going is accelerate's rule, except inside a recipe") {
  const Sandbox box;
  box.write("list", "false\necho a\nfalse");
  box.write("r.toml", "script = 'echo r; false; echo no'");
  const Captured result = run_steps({"--keep_going", "--command_file", "list", "--command", "echo b"});
  CHECK(run_steps({"--keep_going", "--command", "set -e", "false", "echo on"}).out == "on\n");
  CHECK(result.out == "a\nb\n");
  CHECK(result.status == 0);
  CHECK(run_steps({"--keep_going", "--command_file", "list", "--recipe", "r.toml", "--command", "echo b"})
            .out == "a\nr\n");
}

TEST_CASE("words after -- need a step that reads them") {
  const Sandbox box;
  for (const char* deaf : {"python train.py", "awk '{print $1}'", "echo \\$1 $!", "echo ${#name}"}) {
    CHECK_THROWS_WITH(string_for({"--command", deaf, "--", "x"}), Has("\"$@\""));
  }
  CHECK(run_steps({"--command", "echo $#", "echo \"it's ${1}\"", "--", "--flag"}).out == "0\nit's --flag\n");
}

TEST_CASE("a string that is too long is refused") {
  const Sandbox box;
  box.write("half", "#" + std::string(70'000, 'x'));
  CHECK(run_steps({"--command_file", "half"}).status == 0);
  CHECK_THROWS_WITH(string_for({"--command_file", "half", "--command_file", "half"}), Has("120 KiB"));
}

TEST_CASE("--venv is activated, or its absence stops the run") {
  const Sandbox box;
  box.write("home/v/bin/activate", "VIRTUAL_ENV=on");
  box.write("r.toml", "script = ':'");
  CHECK(run_steps({"--venv", "v", "--command", "echo $VIRTUAL_ENV"}).out == "on\n");
  CHECK(run_steps({"--venv", "gone", "--command", "true"}).status != 0);
  CHECK(run_steps({"--venv", "gone", "--recipe", "r.toml"}).status == 0);
  CHECK(run_steps({"--venv", "gone", "--recipe", "r.toml", "--command", "true"}).status != 0);
}

TEST_CASE("recipes run after their needs, each once, with values as text") {
  const Sandbox box;
  box.write("r/base.toml", "script = 'echo \"base $v\"'\n[parameters.v]\ndefault = 'usual'");
  box.write("r/a.toml", "needs = ['base.toml']\nscript = 'echo a'");
  box.write("r/b.toml",
            "needs = ['./base.toml', 'a.toml']\nscript = 'echo \"b $dir $kinds\"'\n"
            "[parameters.dir]\nrequired = true\npath = true\n"
            "[parameters.kinds]\ndefault = ''\nlist = true\nchoices = ['x', 'y']");
  CHECK(run_steps({"--recipe", "r/b.toml", "dir=/d", "kinds=x,y", "--recipe", "r/a.toml", "--recipe",
                   "r/base.toml", "v=$(id) '\r*", "--command", "echo \"[$v]\""})
            .out == "base $(id) '\r*\na\nb /d x y\n[]\n");
  CHECK_THROWS_WITH(string_for({"--recipe", "r/b.toml", "kinds=z", "dri=1"}),
                    Has("needs dir=") && Has("\"z\" is not one of x, y") && Has("it takes dir, kinds"));
  box.write("r/base.toml", "needs = ['a.toml']\nscript = ':'");
  CHECK_THROWS_WITH(string_for({"--recipe", "r/a.toml"}), Has("a -> base -> a"));
  CHECK_THROWS_WITH(string_for({"--recipe", "jaxx"}), Has("did you mean \"jax\"") && Has("easydel"));
}

TEST_CASE("what --once hashes does not follow a change of the helpers") {
  const std::vector<Step> steps = {{Step::Kind::list, "a", "true"},
                                   {Step::Kind::script, "b", "#!/bin/sh", "b"}};
  const Composition changed = compose(steps, {}, false, {"# new\n", "# newer\n"});
  CHECK_THAT(changed.text, Has("# newer"));
  CHECK(changed.identity == compose(steps, {}, false).identity);
}

}  // namespace tpu
