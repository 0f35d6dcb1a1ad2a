#include "collector.h"
#include "protocol/greeting.h"
#include "protocol/transcript.h"
#include "report/line_splitter.h"
#include "support.h"
#include "transfer/rsync.h"

namespace tpu {

TEST_CASE("output resumes with no byte lost or doubled, wherever sessions are cut") {
  std::mt19937 random(4);
  const Strings pieces = {"a", "\n", "\x1e", "\x1eTO", "\x1eOTHER end\x1f", "\x1f", std::string(1, '\0')};
  for (int round = 0; round < 500; ++round) {
    std::array<std::string, 2> parts;  // Before the end frame, and a background writer's after it.
    for (int i = 0; i < 30; ++i) parts[random() % 2] += pieces[random() % pieces.size()];
    parts[1] += ".";
    const std::string log = parts[0] + "\x1eTOKENend exit 7 5 - step\x1f" + parts[1];
    Transcript transcript("TOKEN");
    Collector got;
    while (transcript.offset(kOut) != log.size()) {
      const size_t from = transcript.offset(kOut).value_or(0);
      std::string sent = "noise\x1eTOKENbegin " + std::to_string(from) + "\x1f" + log.substr(from);
      sent.resize(std::min(sent.size(), random() % (sent.size() + 10)));
      transcript.start_session();
      for (size_t at = 0, size = 0; at < sent.size(); at += size) {
        size = 1 + random() % 9;
        transcript.feed(kOut, sent.substr(at, size), got);
      }
    }
    REQUIRE(got.received[kOut] == parts[0] + parts[1]);
    REQUIRE(transcript.ending()->exit_code() == 7);
  }
}

TEST_CASE("an end that cannot be read is never a success") {
  for (const char* text : {"", "exit", "exit x 0 -", "exit 256 0 -", "0", "done 0 0 -"}) {
    CHECK(parse_ending(text).status() == Status::lost);
  }
  CHECK(parse_ending("stopped 137 1 -cs").may_be_running());
  CHECK(parse_ending("exit 0 1 -c").output == Output::log_cut);
}

TEST_CASE("lines are what a terminal would be left showing") {
  Strings lines;
  const LineSplitter::Emit keep = [&](std::string_view text, bool whole) {
    lines.push_back(std::string(text) + (whole ? "" : "+"));
  };
  LineSplitter splitter(5);
  SECTION("line ends") {
    for (const char* bytes : {"a\n\nb", "c\r", "\n1%\r2%\r\nend"}) splitter.feed(bytes, keep);
    splitter.finish(keep);
    CHECK(lines == Strings{"a", "", "bc", "2%", "end"});
  }
  SECTION("a bar shows each state once, and a prompt waits for its line") {
    for (const char* bytes : {"\r1%\r2%", "", "\r3%", "\nask", "?\n"}) {
      splitter.feed(bytes, keep);
      splitter.show_progress(keep);
    }
    CHECK(lines == Strings{"2%", "3%", "ask?"});
  }
  SECTION("a long line comes in pieces of whole characters") {
    splitter.feed("abcdé12345\n", keep);
    CHECK(lines == Strings{"abcd+", "é123+", "45"});
  }
}

TEST_CASE("the greeting is found behind a start-up file's words") {
  CHECK_FALSE(find_greeting("motd\n::hi:: boot"));
  const auto greeting = find_greeting(std::string(kBootstrap) + "\nprompt> ::hi:: boot host\n");
  REQUIRE(greeting);
  CHECK(greeting->boot == "boot host");
}

TEST_CASE("a program that is cut short does not run") {
  const Sandbox box;
  const std::string whole = "\n\n" + with_length("echo ran é\necho end");
  const auto output_for = [&](const std::string& sent) {
    box.write("sent", sent);
    return run_bash("export LC_ALL=C.UTF-8; exec <sent; " + std::string(kBootstrap)).out;
  };
  CHECK_THAT(output_for(whole + "trailing"), Has("ran é\nend\n"));
  for (size_t size = 0; size < whole.size(); ++size)
    CHECK_THAT(output_for(whole.substr(0, size)), !Has("ran"));
}

TEST_CASE("rsync's progress is added up, in the old form and the new") {
  TransferProgress progress;
  progress.feed(
      "a 50%\n   1,024  50%  1.00kB/s  0:00:01\r  2,048 100%  2.00kB/s  0:00:00 (xfr#1, to-chk=1/2)\n");
  progress.feed("b\n  100 100%  1.00kB/s  0:00:00 (xfer#2, to-check=0/2)\n  7  1%  1.00kB/s  0:00:09\r");
  CHECK(progress.totals().files == 2);
  CHECK(progress.totals().bytes == 2155);
}

}  // namespace tpu
