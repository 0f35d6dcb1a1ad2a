// What a worker remembers of runs and of kept jobs, and for how long.
#include <fmt/format.h>

#include "catch.h"
#include "local_pod.h"
#include "protocol/occupants.h"

namespace tpu {
namespace {

StartFields attempt_of(const LocalPod& pod, const std::string& job, const std::string& script = "true") {
  StartFields fields = pod.fields(script);
  fields.record.name = "train";
  fields.record.job = job;
  return fields;
}

/// Writes the records of finished runs, which takes less time than running them.
void add_finished_runs(LocalPod& pod, int count, const std::string& pool = "kept") {
  // The kernel dates files coarsely, and these are to be newer than those before.
  pod.loop.sleep(Duration(30));
  for (int i = 0; i < count; ++i) {
    const fs::path folder = pod.base() / pool / (new_run_id() + ".0");
    fs::create_directories(folder);
    write_file(
        folder / "state",
        fmt::format("format 1\nmark m\nstarted {}\nsupervisor 0\nscript 0\nend exit 0 1\n", unix_now()));
  }
}

bool is_listed(LocalPod& pod, const RunRecord& run) {
  return std::ranges::count(pod.list(), run.id, &RunRecord::id) == 1;
}

}  // namespace

TEST_CASE("a record has a format, is private, and carries what another keeper needs") {
  LocalPod pod;
  StartFields fields = attempt_of(pod, "job-1", "echo $TPU_CONFIG_JOB");
  fields.record.job_digest = "abc123";
  fields.record.has_results = true;
  fields.record.upload_places = {"project", " a\nend exit 9 9", "back\\nslash\\", std::string(900, 'x')};
  pod.follow(pod.finish(fields));
  CHECK(pod.output[0][kOut] == "job-1\n");

  const RunRecord run = pod.list().at(0);
  CHECK(run.job_digest == "abc123");
  CHECK(run.has_results);
  CHECK(run.upload_places == fields.record.upload_places);
  CHECK(run.job_marks.empty());
  CHECK(read_or_empty(pod.base() / "kept" / (run.id + ".0") / "state").starts_with("format 1\n"));
  CHECK(fs::status(pod.base()).permissions() == fs::perms::owner_all);
}

TEST_CASE("finished runs are pruned beyond 20, but never a live one") {
  LocalPod pod;
  const RunRecord oldest = pod.finish(pod.fields("true"));
  const RunRecord live = pod.detach(pod.fields("until [ -e go ]; do sleep 0.05; done"));
  add_finished_runs(pod, 20);
  CHECK_FALSE(is_listed(pod, oldest));
  CHECK(pod.states(live) == Strings{"running"});
  CHECK(pod.list().size() == 21);

  // Having ended last, it is the newest of the finished runs.
  write_file(pod.home() / "go", "");
  pod.await([&] { return pod.is_idle(); });
  CHECK(is_listed(pod, live));
  CHECK(pod.list().size() == 20);
}

TEST_CASE("quick commands push out neither a detached run nor one whose client left") {
  LocalPod pod;
  const RunRecord detached = pod.finish(pod.fields("true"));
  const StartFields left = pod.fields("echo up; until [ -e go ]; do sleep 0.05; done");
  pod.leaves_when = [&] { return !pod.output[0][kOut].empty(); };
  pod.start(left);
  pod.await([&] { return !pod.is_running("cat"); });
  write_file(pod.home() / "go", "");
  pod.await([&] { return pod.is_idle(); });
  add_finished_runs(pod, 22, "quick");
  CHECK(is_listed(pod, detached));
  CHECK(is_listed(pod, left.record));
  CHECK(pod.list().size() == 2 + 20);
}

TEST_CASE("a log that a restart cut short is admitted, and one that was written on after the end is not") {
  LocalPod pod;
  const RunRecord run = pod.finish(pod.fields("echo one two; echo warning >&2; exit 7"));
  const fs::path log = pod.base() / "kept" / (run.id + ".0") / GENERATE("out", "err");
  const int later_lines = GENERATE(-1, 0, 5000);
  std::string text = read_or_empty(log);
  if (later_lines < 0) text.resize(4);
  for (int i = 0; i < later_lines; ++i) text += "from a daemon\n";
  write_file(log, text);
  const Result result = pod.follow(run).workers[0];
  CHECK(result.exit_code() == 7);
  CHECK(result.output_complete() == (later_lines >= 0));
}

TEST_CASE("a job's log is not trimmed until its keeper has ended") {
  LocalPod pod;
  const RunRecord job = pod.finish(attempt_of(pod, "job-1", "head -c 12M /dev/zero"));
  const fs::path folder = pod.base() / "kept" / (job.id + ".0");
  const std::string prune_to_1_mib =
      errand_request(worker_code({"prune.sh"}, "prune \"${bases[0]}/kept\" 1024\ntrue"));
  pod.ask(prune_to_1_mib);
  CHECK_THAT(read_or_empty(folder / "state"), !Has("trimmed_out"));
  pod.ask(mark_job_request("job-1", "ended"));
  pod.ask(prune_to_1_mib);
  CHECK_THAT(read_or_empty(folder / "state"), Has("trimmed_out 8388608"));
}

TEST_CASE("a job has the marks that any worker was given, and no other job's") {
  LocalPod pod(2);
  pod.finish(attempt_of(pod, "job-1"));
  pod.finish(attempt_of(pod, "job-10"));
  const Workers all = pod.chosen;
  pod.ask(mark_job_request("job-1", "saved"));
  pod.chosen = {all[1]};
  pod.ask(mark_job_request("job-1", "lingers"));
  pod.chosen = all;
  CHECK(pod.list().at(0).job_marks == Strings{"lingers", "saved"});
  CHECK(pod.list().at(1).job_marks.empty());

  SECTION("stopped by this release") {
    pod.ask(forbid_request("job-10"));
    for (const int rank : {0, 1}) fs::remove_all(pod.base(rank) / "cancelled");
  }
  SECTION("stopped by the last") {
    fs::create_directory(pod.base() / "cancelled");
    write_file(pod.base() / "cancelled/job-10", "");
  }
  CHECK(pod.list().at(1).job_marks == Strings{"stopped"});
  CHECK_THROWS(mark_job_request("job-1", "../x"));
}

TEST_CASE("a job's latest record stays until its keeper has no more use for it") {
  const auto [has_results, marks, stays] = GENERATE(table<bool, Strings, bool>({
      {false, {}, true},
      {false, {"saved", "lingers"}, true},
      {false, {"ended"}, false},
      {false, {"stopped"}, false},
      {true, {"ended", "stopped"}, true},
      {true, {"saved"}, true},
      {true, {"saved", "ended"}, false},
  }));
  CAPTURE(has_results, marks);
  LocalPod pod;
  const RunRecord earlier = pod.finish(attempt_of(pod, "job-1"));
  StartFields fields = attempt_of(pod, "job-1");
  fields.record.has_results = has_results;
  const RunRecord latest = pod.finish(fields);
  for (const std::string& mark : marks) pod.ask(mark_job_request("job-1", mark));
  add_finished_runs(pod, 20);
  CHECK(is_listed(pod, latest) == stays);
  CHECK_FALSE(is_listed(pod, earlier));
}

TEST_CASE("neither a setup nor a launch that was refused takes the place of a job's latest attempt") {
  LocalPod pod;
  const RunRecord attempt = pod.finish(attempt_of(pod, "job-1"));
  StartFields setup = attempt_of(pod, "job-1");
  setup.record.name = setup_name("train");
  pod.finish(setup);
  pod.ask(forbid_request("job-1"));
  StartFields refused = attempt_of(pod, "job-1");
  refused.is_kept = true;
  REQUIRE(pod.start(refused).workers[0].is<NotStarted>());
  pod.await([&] { return pod.is_idle(); });
  for (const char* folder : {"marks", "cancelled"}) fs::remove_all(pod.base() / folder);
  add_finished_runs(pod, 20);
  CHECK(is_listed(pod, attempt));
}

TEST_CASE("only the 200 latest records wait for their keepers, and marks go with their records") {
  LocalPod pod;
  const RunRecord marked = pod.finish(attempt_of(pod, "job-marked"));
  pod.ask(mark_job_request("job-marked", "saved"));
  for (int i = 0; i < 230; ++i) write_file(pod.base() / fmt::format("marks/gone-{}.ended", i), "");
  pod.ask(mark_job_request("job-marked", "lingers"));
  CHECK(std::distance(fs::directory_iterator(pod.base() / "marks"), {}) == 2);

  for (int i = 0; i < 230; ++i) {
    const fs::path folder = pod.base() / fmt::format("kept/run-{}.0", i);
    fs::create_directory(folder);
    write_file(folder / "state", fmt::format("format 1\nkept_job job-{}\nend exit 0 1\n", i));
  }
  CHECK(pod.list().size() == 200 + 20);
}

TEST_CASE("what a job's finished runs left running is named without its arguments") {
  LocalPod pod;
  const std::string script = "setsid sleep 600.5 &>/dev/null & echo $! >~/$TPU_CONFIG_JOB";
  for (const char* job : {"job-1", "job-2"}) {
    StartFields fields = attempt_of(pod, job, script);
    fields.is_kept = true;
    REQUIRE(pod.start(fields).all_ok());
  }
  pod.detach(attempt_of(pod, "job-1", "sleep 600"));
  const std::string answer = pod.ask(occupants_request("job-1", "")).at(0).answer;
  CHECK(parse_occupants(answer).leftovers ==
        Strings{fmt::format("sleep (pid {})", trim(read_or_empty(pod.home() / "job-1")))});
  CHECK_FALSE(contains(answer, "600.5"));
}

TEST_CASE("occupants are read from lines, and a chip holder is not also a leftover") {
  const Occupants found = parse_occupants(
      "holder 7 python3\nrun alice 2026-1\nrun bob \nshell 9\nshell 10\nleftover 7 python3\n"
      "leftover 8 tmux: \x1b[2J\nleftover 11 \n");
  CHECK(found.chip_holders == Strings{"python3 (pid 7)"});
  CHECK(found.other_users_runs == Strings{"alice (2026-1)", "bob"});
  CHECK(found.shells == 2);
  CHECK(found.leftovers == Strings{"tmux: ?[2J (pid 8)"});
}

}  // namespace tpu
