#include "base/ranges.h"
#include "base/shell.h"
#include "base/worker_id.h"
#include "support.h"

namespace tpu {

using namespace std::chrono_literals;

TEST_CASE("any text survives quoting through real bash") {
  std::mt19937 random(1);
  Strings texts = {""};
  for (int i = 0; i < 2000; ++i) texts.push_back(awkward_text(random, 12));
  const std::string nul(1, '\0');
  for (const std::string locale : {"C", "C.UTF-8"}) {
    CHECK(run_bash("LC_ALL=" + locale + "\nprintf '%s\\0' " + quote_all(texts)).out ==
          join(texts, nul) + nul);
  }
}

TEST_CASE("a long text is shortened between characters") {
  CHECK(shorten(std::string(60, 'a')) == std::string(60, 'a'));
  CHECK(shorten(std::string(56, 'a') + "ééé") == std::string(56, 'a') + "...");
}

TEST_CASE("a child gets its arguments as they are, empty ones too") {
  Loop loop;
  CHECK(capture(loop, {{"printf", "<%s>", "", "\"a b\""}}).out == "<><\"a b\">");
}

TEST_CASE("split_quoted undoes quoting") {
  std::mt19937 random(2);
  for (int i = 0; i < 500; ++i) {
    const Strings call = {awkward_text(random, 8), awkward_text(random, 8)};
    REQUIRE(split_quoted(join_quoted(call)) == call);
  }
  CHECK(split_quoted(R"(pip packages="a b>=1 \"c\" \d")") == Strings{"pip", R"(packages=a b>=1 "c" \d)"});
  CHECK_THROWS_WITH(split_quoted("pip 'a"), Has("not closed"));
}

TEST_CASE("a path on a worker starts at its home") {
  CHECK(quote_worker_path(".") == "~");
  CHECK(quote_worker_path("~/") == "~");
  CHECK(quote_worker_path("~/a b") == "~/'a b'");
  CHECK(quote_worker_path("-x") == "~/-x");
  CHECK(quote_worker_path("/opt/$x") == "'/opt/$x'");
}

TEST_CASE("worker lists") {
  CHECK(parse_ranges("all").empty());
  CHECK(parse_ranges("5,0, 2-4,3") == Indexes{0, 2, 3, 4, 5});
  CHECK(format_ranges(parse_ranges("1-1")) == "1");
  CHECK(format_ranges({0, 2, 3, 4, 7, 8}) == "0,2-4,7-8");
  for (const char* bad : {"", "1,", "-1", "3-1", "1-", "a", "1-2-3", "0-99999999999999999999", "16384"}) {
    CHECK_THROWS_AS(parse_ranges(bad), BadInput);
  }
}

TEST_CASE("labels and flags name exactly the given workers") {
  const Workers sliced = {{0, 1, 1, true}, {1, 0, 2, true}, {2, 1, 5, true}};
  CHECK(label_of(sliced) == "[0,2:1 1:0]");
  CHECK(flags_to_pick(sliced) == Strings{"--node 0,2 --worker 1", "--node 1 --worker 0"});
  CHECK(label_of({{0, 5, 5}, {0, 17, 17}}) == "[5,17]");
  CHECK(sliced[2].file_name() == "2-1");
}

TEST_CASE("durations") {
  CHECK(parse_duration("90") == 90s);
  CHECK(parse_duration("1.1s") == 1100ms);
  CHECK(parse_duration("1h30m") == 90min);
  CHECK(parse_duration("250ms") == 250ms);
  CHECK(parse_duration("0") == 0s);
  for (const char* bad : {"", "s", "-1", "1x", "1h30", "1.2.3s", ".", "400d", "1e3"}) {
    CHECK_THROWS_AS(parse_duration(bad), BadInput);
  }
  CHECK(format_duration(90s) == "90s");
  CHECK(format_duration(2h) == "2h");
  CHECK(format_elapsed(185s) == "3m05s");
}

TEST_CASE("digests stay what workers have stored") {
  // Python: uuid5(uuid5(UUID(int=0), "a"), "b").hex
  CHECK(digest({"a", "b"}) == "17c8ef120e4a5215af0e9866994450ac");
  CHECK(digest({"ab", ""}) != digest({"a", "b"}));
}

TEST_CASE("files as people save them read the same") {
  const Sandbox box;
  box.write("crlf",
            "\xEF\xBB\xBF"
            "a\r\n\r\nb\r\n");
  CHECK(read_text("crlf", 5) == "a\n\nb\n");
  CHECK_THROWS_WITH(read_text("crlf", 4), Has("larger than the limit"));
  box.write("utf16", std::string("\xFF\xFE"
                                 "a\0",
                                 4));
  CHECK_THROWS_WITH(read_text("utf16", 99), Has("UTF-16"));
  box.write("binary", std::string("a\0b", 3));
  CHECK_THROWS_WITH(read_text("binary", 99), Has("binary"));
  box.write("cr", "a\rb\r");
  CHECK_THROWS_WITH(read_text("cr", 99), Has("CR alone"));
  CHECK_THROWS_WITH(read_text("home", 99), Has("is a folder"));
  CHECK_THROWS_WITH(read_text("/dev/zero", 99), Has("larger than the limit"));
}

}  // namespace tpu
