// Logs, outcomes and results on their way through a bucket.

#include <sys/stat.h>

#include "companion/result_lists.h"
#include "companion/stored_results.h"
#include "companion_pod.h"
#include "transfer/aside.h"

namespace tpu {
namespace {

std::string copied_log(const History& history, const std::string& run, Channel channel, int rank = 0) {
  std::string text;
  history.read_output(run, rank, channel, [&](const Chunk& chunk) { text += chunk.bytes; },
                      {.on_gap = [&](std::uint64_t) { text += "<gap>"; }});
  return text;
}

size_t count_pieces(const CompanionPod& rig) {
  std::error_code absent;
  return static_cast<size_t>(std::distance(fs::directory_iterator(rig.stored("runs/logs"), absent), {}));
}

BucketSave save_all(CompanionPod& rig) {
  BucketSave save = save_to_bucket(rig.fleet(), rig.spec.job, {.with_results = true});
  REQUIRE(save.answers.all_ok());
  return save;
}

void run_to_end(CompanionPod& rig, const std::string& script) {
  const RunRecord run = rig.launch(script);
  REQUIRE(rig.pod.follow(run).all_ok());
}

}  // namespace

TEST_CASE("a log reaches the bucket while the job runs, each byte once, and silence costs no call",
          "[companion]") {
  CompanionPod rig(1);
  const RunRecord run =
      rig.launch(fmt::format("echo one; printf 'e\\0\\n\\n' >&2; {}; echo two; exit 3", kUntilGo));
  const History history = History::of_hosts({"h"});
  const auto copy = [&] { copy_stored_logs(rig.storage, rig.spec.home, {rig.run()}, history); };
  rig.pod.await([&] { return count_pieces(rig) > 0; });
  CHECK(save_all(rig).problem.empty());
  CHECK_FALSE(rig.run().has_ended());
  CHECK(rig.run().result().any(Status::lost));
  copy();
  CHECK(copied_log(history, run.id, kOut) == "one\n");
  CHECK(copied_log(history, run.id, kErr) == std::string("e\0\n\n", 4));

  const size_t calls = rig.lines_of("calls").size();
  save_all(rig);
  rig.restart(std::chrono::hours(1));
  save_all(rig);
  CHECK(rig.lines_of("calls").size() == calls);

  write_file(rig.pod.home() / "go", "");
  rig.pod.await([&] { return rig.run().has_ended(); });
  copy();
  copy();
  CHECK(copied_log(history, run.id, kOut) == "one\ntwo\n");
  CHECK(rig.lines_of("downloads").size() == count_pieces(rig));
  history.read_output(run.id, 0, kOut, [&](const Chunk& chunk) { CHECK(chunk.time >= run.started); });
  CHECK(rig.run().result().workers.at(0).exit_code() == 3);
  CHECK_FALSE(contains(read_or_empty(rig.stored("runs/records/" + run.id + ".0")), "exit 3\n"));
  CHECK(history.find(run.id)->run.workers.at(0).result.exit_code() == 3);

  CHECK_FALSE(greet_companions(rig.fleet(), rig.spec.job).is_missing);
  dismiss_companions(rig.fleet(), rig.spec.job);
  rig.pod.await([&] { return rig.pod.is_idle(); });
  CHECK(greet_companions(rig.fleet(), rig.spec.job).is_missing);
  CHECK(rig.lines_of("deletes").empty());
}

TEST_CASE("what a failing bucket missed is sent later, and a tail downloads only the last pieces",
          "[companion]") {
  CompanionPod rig(1);
  const RunRecord run =
      rig.launch(fmt::format("seq 20000; {0}; rm go; seq 20001 40000; {0}; echo last", kUntilGo));
  const fs::path log = rig.pod.base() / "kept" / (run.id + ".0") / "out";
  rig.pod.await([&] { return read_or_empty(log).ends_with("\n20000\n"); });
  save_all(rig);
  rig.set("refuses.storage", "HTTPError 503");
  write_file(rig.pod.home() / "go", "");
  rig.pod.await([&] { return read_or_empty(log).ends_with("\n40000\n"); });
  CHECK(contains(save_all(rig).problem, "[0] (gcloud.storage) HTTPError 503"));
  write_file(rig.pod.home() / "go", "");
  rig.pod.follow(run);
  CHECK_FALSE(rig.run().has_ended());
  rig.set("refuses.storage", "");
  CHECK(save_all(rig).problem.empty());
  // As an upload leaves it whose reader was killed.
  write_file(rig.stored("runs/logs/" + run.id + ".0.0-9.0-0"), "piece 1\n\nxx");

  const History history = History::of_hosts({"h"});
  copy_stored_logs(rig.storage, rig.spec.home, read_stored_runs(rig.storage, rig.spec.home), history, 3);
  CHECK(copied_log(history, run.id, kOut).starts_with("<gap>20001\n"));
  copy_stored_logs(rig.storage, rig.spec.home, {rig.run()}, history);
  CHECK(copied_log(history, run.id, kOut) == run_bash("seq 40000; echo last").out);
}

TEST_CASE("a start names the account and the role that the workers lack, and checks only once",
          "[companion]") {
  CompanionPod rig;
  rig.spec.run = "run";
  rig.spec.keeper_timeout = std::chrono::hours(1);
  const auto start = [&] { return start_companions(rig.fleet(), rig.spec); };
  rig.set("refuses.storage", "HTTPError 503");
  CHECK(start().may_pass);
  rig.set("refuses.storage", "x does not have storage.objects.create access");
  const CompanionStart denied = start();
  CHECK_FALSE(denied.may_pass);
  CHECK(contains(denied.refusal, "[0-1] cannot write to gs://b: "));
  CHECK(contains(denied.refusal, "tpu@p.iam.gserviceaccount.com needs roles/storage.objectUser"));
  CHECK(greet_companions(rig.fleet(), rig.spec.job).is_missing);
  CHECK_FALSE(save_all(rig).problem.empty());

  rig.set("refuses.storage", "");
  rig.set("refuses.delete", "PERMISSION_DENIED");
  const CompanionStart warned = start();
  CHECK(warned.refusal.empty());
  CHECK(contains(warned.warning, "tpu@p.iam.gserviceaccount.com lacks roles/tpu.admin"));
  CHECK(fs::is_empty(rig.stored("runs/checks")));
  const size_t calls = rig.lines_of("calls").size();
  CHECK(start().warning.empty());
  CHECK(rig.lines_of("calls").size() == calls);
}

TEST_CASE("results come back as they were, whatever their names, and only changes travel", "[companion]") {
  CompanionPod rig;
  rig.spec.results = {{"~/p/out/", "~/p/out/"}, {"p/*.csv", "p/*.csv"}, {"typo", "typo"}};
  run_to_end(rig, R"(mkdir -p p/out/{empty,a/b}; cd p/out
echo $TPU_CONFIG_RANK >a/b/rank; echo x >run.sh; chmod +x run.sh; ln -s a/b latest; : >.hidden
for name in '*' '[1]' 'v#1' '100%41' 'a,"b' $'new\nline' $'\x01' $'\xff' 'é 漢' ' -n ' 'back\slash' '$(id)'; do
  mkdir -- "$name"; printf %s "$name" >"$name/$name"
done
((TPU_CONFIG_RANK == 1)) || echo 1,2 >../m.csv)");
  const BucketSave save = save_all(rig);
  CHECK(save.results_problem.empty());
  CHECK(save.missing == "typo");
  CHECK(save.has_any);

  const auto copy = [&](const std::string& name, const std::string& to = "[here]") {
    return copy_stored_results(rig.storage, rig.spec.home, name, to);
  };
  const auto differences = [&](int rank) {
    return run_bash(fmt::format("diff -r --no-dereference {}/p/out '[here]/{}/out' 2>&1",
                                rig.pod.home(rank).string(), rank))
        .out;
  };
  const StoredResults first = copy("p/out");
  CHECK(first.problem.empty());
  CHECK(first.workers.size() == 2);
  CHECK(first.names == Strings{"p/*.csv", "p/out"});
  CHECK_THAT(differences(0) + differences(1), Catch::Matchers::Equals(""));
  CHECK(access("[here]/0/out/run.sh", X_OK) == 0);
  CHECK(copy("p/*.csv").workers.size() == 1);
  CHECK(read_or_empty("[here]/0/m.csv") == "1,2\n");
  CHECK(copy("./p/out/a/b", "part").workers.size() == 2);
  CHECK(read_or_empty("part/1/b/rank") == "1\n");
  CHECK(copy("typo").workers.empty());

  rig.set("uploads", "");
  write_file(rig.pod.home(1) / "p/out/a/b/rank", "9\n");
  save_all(rig);
  CHECK(rig.lines_of("uploads").size() == 1);
  const auto inode = [] {
    struct stat info {};
    stat("[here]/1/out/.hidden", &info);
    return info.st_ino;
  };
  const auto before = inode();
  copy("p/out");
  CHECK(differences(1).empty());
  CHECK(inode() == before);

  REQUIRE(mkfifo((rig.pod.home(1) / "p/out/pipe").c_str(), 0600) == 0);
  CHECK(contains(save_all(rig).results_problem, "[1] left out out/pipe"));
  CHECK(contains(copy("p/out").problem, "[1] left out out/pipe"));
}

TEST_CASE("--fetch_every needs no keeper, and a new TPU overwrites nothing", "[companion]") {
  CompanionPod rig(1);
  rig.spec.results = {{"out", "out"}};
  rig.spec.fetch_every = Duration(200);
  const RunRecord first =
      rig.launch(fmt::format("mkdir new; echo 1 | tee new/{{m,old}}; mv new out; {}", kUntilGo));
  rig.pod.await(
      [&] { return is_present(rig.stored("results/lists")) && !fs::is_empty(rig.stored("results/lists")); });
  write_file(rig.pod.home() / "go", "");
  dismiss_companions(rig.fleet(), rig.spec.job);
  rig.pod.await([&] { return rig.pod.is_idle(); });
  fs::remove_all(rig.pod.base());
  run_to_end(rig, "rm out/old; echo 22 >out/m");
  save_all(rig);
  copy_stored_results(rig.storage, rig.spec.home, "out", "here");
  CHECK(read_or_empty("here/0/out/m") == "22\n");
  CHECK(read_or_empty("here/0/out/old") == "1\n");
  CHECK(read_or_empty("here/earlier/" + first.id + "/0/out/m") == "1\n");
}

TEST_CASE("a point's results are its own, though the next one writes to the same path", "[companion]") {
  CompanionPod rig(1);
  StartFields fields = rig.run_of(rig.spec.job, "train", "mkdir -p out; echo first >out/m");
  const std::string run = rig.spec.run = fields.record.id;
  rig.spec.results = {{"out", "out", aside_path("out", run)}};
  rig.spec.set_aside = set_aside_code({"out:here"}, run);
  rig.restart(std::chrono::hours(1));
  rig.pod.ask(clear_results_request({"out:here"}, run));
  rig.pod.follow(rig.pod.detach(fields));
  rig.pod.ask(clear_results_request({"out:here"}, "next"));
  fs::create_directories(rig.pod.home() / "out");
  write_file(rig.pod.home() / "out/m", "second\n");
  save_to_bucket(rig.fleet(), rig.spec.job, {.with_results = true, .while_running = true});
  CHECK(rig.lines_of("uploads").empty());
  CHECK(save_all(rig).results_problem.empty());
  copy_stored_results(rig.storage, rig.spec.home, "out", "here");
  CHECK(read_or_empty("here/0/out/m") == "first\n");
}

TEST_CASE("what a bucket holds cannot lead a copy out of its folder, and a later format is refused",
          "[companion]") {
  std::vector<ListedDisk> disks;
  add_result_list(
      "results 1 0 0 0 0 run 5\npath out\nf 644 1 1.0 1.0 ../x\nf 644 1 1.0 1.0 %2Fetc\n"
      "f 644 1 1.0 1.0 a/%2E%2E/%2E%2E/x\nf 644\nf 644 1 1.0 1.0 good\npath ..\nf 644 1 1.0 1.0 x\n",
      "gs://b", disks);
  add_result_list("results 1 0 0 0 0 ../run 5\npath out\n", "gs://b", disks);
  REQUIRE(disks.size() == 1);
  REQUIRE(disks[0].paths.size() == 1);
  CHECK(disks[0].paths["out"].size() == 1);
  CHECK_THROWS_AS(add_result_list("results 2 other\n", "gs://b", disks), BadInput);
  CHECK_THROWS_AS(parse_stored_runs("worker 2 other\n", "gs://b"), BadInput);
  CHECK(parse_stored_runs("noise\nworker 1 x\nrecord ../x.0\nreport 1\n", "gs://b").empty());
}

}  // namespace tpu
