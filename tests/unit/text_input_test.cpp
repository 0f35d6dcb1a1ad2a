#include "base/pattern.h"
#include "config/dotenv.h"
#include "protocol/requests.h"
#include "report/traceback.h"
#include "support.h"

namespace tpu {
namespace {

Variables dotenv(std::string_view text) {
  Variables variables;
  Problems problems;
  read_dotenv(text, ".env", variables, problems);
  problems.throw_if_any();
  return variables;
}

}  // namespace

TEST_CASE("dotenv, as people write it") {
  setenv("TPU_TEST_LOCAL", "here", 1);
  CHECK(dotenv("# c\n\n  export A = b c  # why\nB=a#b\nC=\nD= # none\nE=pa$$word=\n") ==
        Variables{{"A", "b c"}, {"B", "a#b"}, {"C", ""}, {"D", ""}, {"E", "pa$$word="}});
  CHECK(dotenv("A='x\\n${B} #'\nB=\"two\nlines \\\"q\\\" \\n \\d\" # why") ==
        Variables{{"A", "x\\n${B} #"}, {"B", "two\nlines \"q\" \n \\d"}});
  CHECK(dotenv("A=1\nA=${A}2${TPU_TEST_LOCAL}${NONE:-3}\nTPU_TEST_LOCAL") ==
        Variables{{"A", "12here3"}, {"TPU_TEST_LOCAL", "here"}});
}

TEST_CASE("a mistake in a dotenv file is told by line, without the value") {
  for (const char* line :
       {"B='hunter2", "B='hunter2' x", "hunter2 B=1", "B: hunter2", "hunter2", "B=${hunter2}"}) {
    CHECK_THROWS_WITH(dotenv("A=\"1\n\"\n" + std::string(line)), Has(".env:3: ") && !Has("hunter2"));
  }
}

TEST_CASE("a pattern means the same here and to grep") {
  const Sandbox box;
  const Strings lines = {"loss=12", "loss=d", "a]b", "x y", "-e", "a\\b"};
  box.write("lines", join(lines, "\n"));
  const std::map<std::string, Strings> cases = {{R"(=\d+$)", {"loss=12"}},
                                                {R"(=[\d.])", {"loss=12"}},
                                                {R"([]\s])", {"a]b", "x y"}},
                                                {"[[:space:]]|^-", {"x y", "-e"}},
                                                {R"(\bb|\\)", {"a]b", "a\\b"}}};
  for (const auto& [text, expected] : cases) {
    const Pattern pattern(text);
    Strings here = lines;
    std::erase_if(here, [&](const std::string& line) { return !pattern.matches(line); });
    box.write("pattern", pattern.text());
    CHECK(here == expected);
    CHECK(words(run_bash("LC_ALL=C grep -Ef pattern lines").out, "\n") == expected);
  }
  for (const char* bad : {"(", "[a", "(?i)a", "(?:a)", R"(\A)", "a\nb"})
    CHECK_THROWS_AS(Pattern(bad), BadInput);
}

TEST_CASE("the traceback that counts is found wherever the output is split") {
  const std::string heading = "Traceback (most recent call last):\n";
  const std::string fatal =
      heading +
      "  File a\nKeyError: 1\n\nDuring handling of the above exception, another exception occurred:\n\n" +
      heading + "  File b\nValueError: 2\n";
  const std::string text = heading + "  File z\nCaught: 0\nstep 1\n" + fatal +
                           "Exception ignored in atexit\n" + heading + "  File c\nLate: 3\n";
  for (size_t size = 1; size < text.size(); size += 7) {
    Traceback traceback;
    for (size_t at = 0; at < text.size(); at += size)
      traceback.add({kErr, std::string_view(text).substr(at, size), at, 1000});
    REQUIRE(traceback.lines() == words(fatal, "\n"));
    traceback.add({kOut, "step 2\n", 0, 9000});
    REQUIRE(traceback.lines().empty());
  }
}

}  // namespace tpu
