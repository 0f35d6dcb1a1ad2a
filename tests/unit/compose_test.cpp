#include "compose/outline.h"
#include "composing.h"

namespace tpu {
namespace {

std::string string_for(const Strings& argv) {
  return composition_for(argv).text;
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

TEST_CASE("a command that fails in front of tee fails its step") {
  const Sandbox box;
  const std::string text = replace_all(
      GENERATE(
          "CRASH | tee f", "CRASH 2>&1|tee -a f # log", "CRASH |& tee f >/dev/null", "CRASH |\n  tee f",
          "CRASH \\\n | /usr/bin/tee f", "CRASH | env A=1 nice -n 5 stdbuf -oL tee f", "CRASH | \\tee f",
          "CRASH | tee f | cat", "CRASH | cat | tee f", "yes | CRASH | tee f", "true | tee f | CRASH | tee g",
          "true && CRASH | tee f", "CRASH | tee f && echo no", "time CRASH | tee f", "{ CRASH; } | tee f",
          "(CRASH | tee f)", "for i in 1; do\n CRASH\ndone | tee f", "if true; then CRASH | tee f; fi",
          "if(CRASH)|tee f; then :; else exit 7; fi", "f() {\n CRASH | tee f\n}\nf",
          "function f { CRASH | tee f; }; f", "case a in b|a) CRASH | tee f;; esac", "x=$(CRASH | tee f)",
          "CRASH <<E | tee f\nit's\nE", "a=(1 # it's\n 2); [[ a =~ (a|b) ]]; ((1 << 2)); CRASH | tee f",
          "CRASH | tee f &\nwait $!", "set -uo pipefail; CRASH | tee f", "CRASH | tee >(cat) f",
          "CRASH | tee f\nexit ${PIPESTATUS[0]}"),
      "CRASH", "sh -c 'exit 7'");
  CAPTURE(text);
  box.write("list", text);
  box.write("script", "#!/usr/bin/env bash\n" + text);
  for (const Strings& step :
       {Strings{"--command_file", "list"}, {"--command_file", "script"}, {"--command", text}}) {
    const Captured result = run_steps({step[0], step[1], "--command", "echo after", "--workdir", box.path});
    CHECK(result.status == 7);
    CHECK(result.out.empty());
  }
  CHECK(run_steps({"--keep_going", "--command", text, "--workdir", box.path}).status == 7);
}

TEST_CASE("a failure in front of tee stops a list at its line, as any other does") {
  const Sandbox box;
  box.write("list", "true\nfalse | tee /dev/null\necho on");
  CHECK(run_steps({"--command_file", "list"}).err == "tpu-config: exit 1 at list:2\n");
  CHECK(run_steps({"--command_file", "list", "--keep_going"}).out == "on\n");
  CHECK(run_steps({"--command", "false | tee /dev/null || echo $?"}).out == "1\n");
  CHECK(run_steps({"--command", "! false | tee /dev/null"}).status == 0);
  CHECK(run_steps({"--command", "true | tee /no/such/file"}).status == 1);
  CHECK_THAT(string_for({"--command", "a | sudo -u bob tee f"}), Has("{ a | sudo -u bob tee f; (exit"));
}

TEST_CASE("other pipelines, and text that only looks like one, keep bash's meaning") {
  const Sandbox box;
  const std::string text =
      GENERATE("false | cat", "yes | head -1", "yes | head -1 | tee f", "yes | tee f | head -1",
               "false | grep -c tee || :", "(trap '' PIPE; yes 2>&-) | tee f | head -1",
               "echo a | tee f | false | cat", "tee f | false | cat", "echo a | tee f; false | cat",
               "echo 'false | tee f' \"a | tee f\" a \\| tee $'\\' | tee'", "cat <<E\nfalse | tee f\nE",
               "cat <<-'E' - <<F\n\ta | tee f\n\tE\nb | tee f\nF", ": # a | tee f",
               "case tee in a | tee ) echo b;; esac", "[[ tee =~ a|tee ]]",
               "a=1 tee=2; echo $((a | tee)); ((a | tee))", "echo ${x:-a | tee f}",
               "false | tee f; echo ${PIPESTATUS[@]}", "false || tee f", "false | tee f &");
  CAPTURE(text);
  box.write("list", text);
  const Captured result = run_steps({"--command_file", "list", "--workdir", box.path});
  CHECK(result.out == run_bash("bash ./list").out);
  CHECK(result.status == 0);
}

TEST_CASE("only bash that we can follow is touched") {
  const Sandbox box;
  for (const std::string& text : Strings{"#!/bin/sh\na | tee f\n", "#!/usr/bin/python3\na | tee\n",
                                         "a | tee f\necho 'open", "a | tee f\n" + std::string(50'000, '(')}) {
    box.write("file", text);
    CHECK_THAT(string_for({"--command_file", "file"}), Has(text) && !Has("PIPESTATUS"));
  }
}

TEST_CASE("a new venv gets the Python that a recipe needs") {
  const Sandbox box;
  box.write("old.toml", "python = '3.10'\nscript = 'echo $TPU_CONFIG_PYTHON'");
  box.write("bad.toml", "python = '3; id'\nscript = ':'");
  CHECK(run_steps({"--recipe", "old.toml"}).out == "3.10\n");
  CHECK_THAT(string_for({"--recipe", "jax"}), !Has("TPU_CONFIG_PYTHON="));
  CHECK_THAT(string_for({"--recipe", "jax", "--recipe", "horovod"}), Has("TPU_CONFIG_PYTHON=3.11"));
  CHECK_THROWS_WITH(string_for({"--recipe", "horovod", "--recipe", "old.toml"}), Has("needs Python 3.10"));
  CHECK_THROWS_WITH(string_for({"--recipe", "bad.toml"}), Has("python must be a version"));
}

TEST_CASE("an outline has the user's steps, and counts the rest") {
  const Sandbox box;
  box.write("setup.sh", "#!/bin/sh\necho a\n");
  const Composition composition =
      composition_for({"--venv", "v", "--recipe", "pip", "packages=a b", "--command", "ls", "--command_file",
                       "setup.sh", "--", "x y"});
  CHECK(shown_steps(composition) == Strings{"recipe python  # another recipe needs it",
                                            "recipe pip packages='a b'", "ls", "# setup.sh", "#!/bin/sh",
                                            "echo a", "# \"$@\" is: 'x y'"});
  CHECK(folded_lines(composition) == split(composition.text, '\n').size() - 3);
  CHECK(folded_lines(composition_for({"--command", "a", "b"})) == 0);
}

}  // namespace tpu
