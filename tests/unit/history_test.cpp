#include "history/history.h"

#include <fmt/format.h>

#include "support.h"

namespace tpu {
namespace {

/// With each gap as "<SIZE>".
std::string stored_text(const fs::path& run, int rank = 0, std::optional<int> tail = std::nullopt) {
  std::string text;
  read_stored_log(log_file(run, rank, kOut), kOut, [&](const Chunk& chunk) { text += chunk.bytes; },
                  {tail, [&](std::uint64_t size) { text += fmt::format("<{}>", size); }});
  return text;
}

std::uint64_t stored_offset(const fs::path& run) {
  return stored_without_gap(spans_of_log(log_file(run, 0, kOut)));
}

PastRun past_run(const std::string& id, const std::string& job = "") {
  PastRun past{{.id = id, .name = "train", .job = job, .ranks = {0}}};
  past.run.workers[0] = {WorkerRecord::State::running, {}};
  return past;
}

TEST_CASE("a gap in a stored log is shown where it is, until it is filled") {
  const Sandbox sandbox;
  LogWriter writer(".", 1);
  writer.add(0, {kOut, "ab", 0});
  writer.add(0, {kOut, "fg", 5});
  CHECK(stored_text(".") == "ab<3>fg");
  CHECK(stored_offset(".") == 2);
  LogWriter(".", 1).add(0, {kOut, "bcdefgh", 1});
  writer.add(0, {kOut, "hi", 7});
  CHECK(stored_text(".") == "abcdefghi");
  CHECK(stored_offset(".") == 9);
}

TEST_CASE("what a worker does not have is not waited for, and a frame is no gap") {
  const Sandbox sandbox;
  LogWriter writer(".", 1);
  writer.skip(0, kOut, 0, 5000);
  writer.add(0, {kOut, "a", 5000});
  writer.skip(0, kOut, 5001, 5061);
  writer.add(0, {kOut, "b", 5061});
  CHECK(stored_text(".") == "<5000>ab");
  CHECK(stored_offset(".") == 5062);
}

TEST_CASE("a piece that was cut short does not swallow later ones") {
  const Sandbox sandbox;
  sandbox.write("0.out", "0 1 2\nab" + std::string(GENERATE("2", "2 1 ", "2 1 4\n", "2 1 4\ncd")));
  CHECK(stored_offset(".") == 2);
  LogWriter(".", 1).add(0, {kOut, "cdefg", 2});
  CHECK(stored_text(".") == "abcdefg");
}

TEST_CASE("a log whose pieces overlap, in two halves, is read and added to") {
  const Sandbox sandbox;
  sandbox.write("0.out.old", "0 1 4\na\nb\n");
  sandbox.write("0.out", "4 1 2\nc\n0 1 8\na\nb\nc\nd\n2 1 2\nb\n");
  CHECK(stored_text(".") == "a\nb\nc\nd\n");
  CHECK(stored_text(".", 0, 1).ends_with("c\nd\n"));
  LogWriter(".", 1).add(0, {kOut, "d\ne\n", 6});
  CHECK(stored_text(".") == "a\nb\nc\nd\ne\n");
}

TEST_CASE("the workers share a run's budget, and the loudest loses its middle") {
  const Sandbox sandbox;
  constexpr std::uint64_t kBudget = 1'000'000;
  LogWriter writer(".", 16, kBudget);
  std::array<std::string, 2> said;
  const auto say = [&](int rank, int lines) {
    for (std::string& text = said.at(static_cast<size_t>(rank)); lines > 0; --lines) {
      const std::string line = fmt::format("{:999}\n", text.size());
      writer.add(rank, {kOut, line, text.size()});
      text += line;
    }
  };
  say(1, 100);
  say(0, 800);
  CHECK((stored_text(".") == said[0]));
  say(0, 1200);
  const std::string kept = stored_text(".");
  CHECK(std::ranges::count(kept, '<') == 1);
  CHECK(kept.starts_with(said[0].substr(0, 5000)));
  CHECK(kept.ends_with(said[0].substr(1'200'000)));
  CHECK((stored_text(".", 1) == said[1]));
  CHECK(stored_offset(".") == said[0].size());
  CHECK(stored_text(".", 0, 2) == said[0].substr(said[0].size() - 3000));
  std::uintmax_t bytes = 0;
  for (const fs::directory_entry& file : fs::directory_iterator("."))
    bytes += file.is_regular_file() ? file.file_size() : 0;
  CHECK(bytes <= kBudget);
}

TEST_CASE("room is made from finished runs alone") {
  const Sandbox sandbox;
  const History history = History::of_hosts({"host"});
  for (const PastRun& past : {past_run("followed"), past_run("kept", "job-1"), past_run("over", "job-2")}) {
    history.save(past);
    if (past.run.id == "followed") history.log_writer(past.run);
  }
  const LogWriter writer = history.log_writer(past_run("followed").run);
  sandbox.write(History::root() / "jobs/live/job-1", "");
  for (const fs::directory_entry& run : fs::directory_iterator(history.path() / "runs"))
    fs::last_write_time(run, run.last_write_time() - std::chrono::hours(1));
  for (int i = 0; i < 200; ++i) fs::create_directory(history.path() / "runs" / std::to_string(i));
  history.save(past_run("new"));
  Strings ids;
  for (const PastRun& past : history.runs()) ids.push_back(past.run.id);
  CHECK_THAT(ids, Catch::Matchers::UnorderedEquals(Strings{"followed", "kept", "new"}));
  CHECK(std::distance(fs::directory_iterator(history.path() / "runs"), {}) == 200);
}

TEST_CASE("a pod has one history however it is spelled") {
  const Sandbox sandbox;
  History::of_hosts({"t"}).save(past_run("as-typed"));  // Filed with neither project nor zone.
  const auto set_defaults = [&](const std::string& project) {
    sandbox.write("home/.config/gcloud/configurations/config_default",
                  "[core]\nproject = " + project + "\n[compute]\nzone = a\n");
  };
  set_defaults("p");
  History({"t"}, "", "", {"b"}).save(past_run("resolved"));
  History({"t"}, "p", "").save(past_run("no-fallback"));
  CHECK(History({"t"}, "", "").path() == History({"t"}, "p", "a").path());
  CHECK(History({"t"}, "p", "a").runs().size() == 3);
  CHECK(History({"t"}, "p", "a").find("as-typed"));
  CHECK(History({"t"}, "p", "b").find("resolved"));
  CHECK(History({"t"}, "p", "c").runs().empty());
  CHECK(History({"t"}, "q", "a").runs().empty());
  CHECK(History({"u"}, "p", "a").runs().empty());
  set_defaults("q");
  CHECK(History({"t"}, "p", "a").find("resolved"));
  CHECK(!History({"t"}, "", "").find("resolved"));
}

}  // namespace
}  // namespace tpu
