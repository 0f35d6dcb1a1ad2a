// A pod that winds itself up: one case for each rule of --delete_after.

#include "companion/stored_results.h"
#include "companion_pod.h"
#include "keeper/runner/findings.h"

namespace tpu {
namespace {

using PodFate = StoredRun::Tpu;

void run_and_leave(CompanionPod& rig, const std::string& script, const std::string& name = "train") {
  rig.pod.follow(rig.launch(script, name));
  rig.leave();
}

void expect_it_stays(CompanionPod& rig, const std::string& why) {
  rig.await_reason(PodFate::stays, why);
  rig.pod.await([&] { return rig.pod.is_idle(); });
  CHECK(rig.lines_of("deletes").empty());
}

}  // namespace

TEST_CASE("with no keeper, a pod saves all and then deletes itself, once", "[companion]") {
  CompanionPod rig;
  rig.spec.delete_after = DeleteAfter::success;
  rig.spec.results = {{"out", "out"}};
  rig.spec.tpu->is_queued_resource = GENERATE(false, true);
  run_and_leave(rig, "echo $TPU_CONFIG_RANK >out");
  const StoredRun stored = rig.await_delete();
  CHECK(
      rig.lines_of("deletes") ==
      Strings{rig.spec.tpu->is_queued_resource
                  ? "compute tpus queued-resources delete my-tpu --zone z --project p --quiet --async --force"
                  : "compute tpus tpu-vm delete my-tpu --zone z --project p --quiet --async"});
  CHECK(stored.has_ended());
  CHECK(stored.is_settled);
  CHECK(stored.are_results_whole);
  CHECK(stored.tpu == PodFate::deleting);
  CHECK(classify_attempt(stored.result()) == RunEnd::Verdict::succeeded);
  CHECK(copy_stored_results(rig.storage, rig.spec.home, "out", "here").workers.size() == 2);
  CHECK(greet_companions(rig.fleet(), rig.spec.job).is_deleting);
  CHECK(start_companions(rig.fleet(), rig.spec).is_deleting);
}

TEST_CASE("a launch that comes after the keeper was given up has its results saved", "[companion]") {
  CompanionPod rig;
  rig.spec.results = {{"out", "out"}};
  rig.set("state.tpu-vm", "READY,UNHEALTHY_MAINTENANCE,tpu-config");
  rig.pod.follow(rig.launch("false", "train.setup"));
  const auto late = rig.run_of(rig.spec.job, "train", "echo $TPU_CONFIG_RANK >out");
  rig.spec.run = late.record.id;
  rig.leave();
  rig.await_reason(PodFate::waiting, "may have been a preemption");
  rig.pod.detach(late);
  rig.pod.await([&] { return rig.run().has_ended(); });
  rig.set("state.tpu-vm", "READY,,tpu-config");
  rig.await_delete();
  CHECK(copy_stored_results(rig.storage, rig.spec.home, "out", "here").workers.size() == 2);
}

TEST_CASE("a TPU stays for good where a keeper would leave it", "[companion]") {
  CompanionPod rig;
  SECTION("a failure, under success") {
    rig.spec.delete_after = DeleteAfter::success;
    run_and_leave(rig, "exit $TPU_CONFIG_RANK");
    expect_it_stays(rig, "the job has not succeeded");
    CHECK(rig.run().is_settled);
  }
  SECTION("a setup is no success") {
    rig.spec.delete_after = DeleteAfter::success;
    run_and_leave(rig, "true", "train.setup");
    expect_it_stays(rig, "the job has not succeeded");
  }
  SECTION("nor is an exit 0 after a TERM from outside") {
    rig.spec.delete_after = DeleteAfter::success;
    run_and_leave(rig, "((TPU_CONFIG_RANK == 0)) || kill -TERM $PPID");
    expect_it_stays(rig, "the job has not succeeded");
    CHECK(classify_attempt(rig.run().result()) == RunEnd::Verdict::lost);
  }
  SECTION("we did not make it") {
    rig.set("state.tpu-vm", "READY,HEALTHY,\n");
    run_and_leave(rig, "true");
    expect_it_stays(rig, "tpu-config did not make it");
  }
  SECTION("its account may not delete it") {
    rig.set("refuses.delete", "PERMISSION_DENIED");
    run_and_leave(rig, "true");
    expect_it_stays(rig, "tpu@p.iam.gserviceaccount.com, may not delete it");
    CHECK_FALSE(greet_companions(rig.fleet(), rig.spec.job).is_deleting);
  }
  SECTION("it is an instance group") {
    rig.spec.tpu.reset();
    run_and_leave(rig, "true");
    expect_it_stays(rig, "instance group");
  }
  SECTION("stop reached one worker") {
    rig.pod.follow(rig.launch("true"));
    rig.pod.chosen.erase(rig.pod.chosen.begin());
    rig.pod.ask(forbid_request(rig.spec.job));
    rig.leave();
    expect_it_stays(rig, "it was stopped");
  }
  SECTION("no worker has a path of --fetch") {
    rig.spec.results = {{"a/typo", "a/typo"}};
    run_and_leave(rig, "true");
    expect_it_stays(rig, "no worker has a/typo");
    CHECK(rig.run().missing == "a/typo");
  }
  SECTION("a result cannot be copied") {
    rig.spec.results = {{"out", "out"}};
    run_and_leave(rig, "mkdir out; ((TPU_CONFIG_RANK == 0)) || mkfifo out/pipe");
    expect_it_stays(rig, "--fetch has not succeeded: left out out/pipe");
    CHECK_FALSE(rig.run().are_results_whole);
  }
  SECTION("an earlier job's results are only there") {
    StartFields earlier = rig.run_of("earlier", "old", "true");
    earlier.record.has_results = true;
    rig.pod.finish(earlier);
    rig.pod.ask(mark_job_request("earlier", "ended"));
    run_and_leave(rig, "true");
    expect_it_stays(rig, "the results of old have not been fetched");
  }
  SECTION("the job was replaced") {
    rig.pod.follow(rig.launch("true"));
    rig.pod.follow(rig.pod.detach(rig.run_of("", "train", "true")));
    rig.leave();
    expect_it_stays(rig, "a later run has the name train");
  }
  SECTION("a new job takes over a TPU that lingers") {
    rig.spec.linger = std::chrono::hours(1);
    run_and_leave(rig, "false");
    rig.await_reason(PodFate::waiting, "it lingers");
    rig.pod.follow(rig.pod.detach(rig.run_of("29990101-000000-new", "next", "true")));
    expect_it_stays(rig, "handed over to next");
  }
}

TEST_CASE("a delete that must wait is put off, and not dropped", "[companion]") {
  CompanionPod rig;
  SECTION("for a run on a worker that the job did not use") {
    rig.target().worker = "0";
    rig.pod.chosen = {{.worker = 1, .rank = 1}};
    rig.pod.detach(rig.run_of("", "other", kUntilGo));
    rig.pod.chosen = {{}};
    run_and_leave(rig, "true");
    rig.await_reason(PodFate::waiting, "it has another job: other");
    write_file(rig.pod.home(1) / "go", "");
  }
  SECTION("for a worker whose script runs on") {
    rig.launch(fmt::format("((TPU_CONFIG_RANK == 0)) || {}", kUntilGo));
    rig.leave();
    rig.await_reason(PodFate::waiting, "no word from [1]");
    write_file(rig.pod.home(1) / "go", "");
  }
  SECTION("while the end may have been a preemption") {
    rig.set("state.tpu-vm",
            GENERATE(as<std::string>(), "PREEMPTED,,tpu-config", "READY,UNHEALTHY_MAINTENANCE,tpu-config"));
    run_and_leave(rig, "true");
    CHECK_FALSE(rig.await_reason(PodFate::waiting, "may have been a preemption").is_settled);
    rig.set("state.tpu-vm", "READY,,tpu-config");
  }
  SECTION("until an unhealthy TPU has lasted") {
    rig.set("state.tpu-vm", "READY,UNHEALTHY_MAINTENANCE,tpu-config");
    rig.spec.pace.wary_settle = Duration(1);
    run_and_leave(rig, "true");
  }
  SECTION("while Google refuses") {
    rig.set("refuses.delete", "UNAVAILABLE");
    run_and_leave(rig, "true");
    rig.await_reason(PodFate::waiting, "UNAVAILABLE");
    rig.set("refuses.delete", "");
  }
  SECTION("while the bucket fails") {
    rig.spec.results = {{"out", "out"}};
    const RunRecord run = rig.launch(fmt::format("{}; echo x >out", kUntilGo));
    rig.set("refuses.storage", "HTTPError 503");
    for (const int rank : {0, 1}) write_file(rig.pod.home(rank) / "go", "");
    rig.leave();
    const auto is_copy = [](const std::string& call) { return contains(call, "--recursive"); };
    rig.pod.await([&] { return std::ranges::count_if(rig.lines_of("calls"), is_copy) > 12; });
    CHECK(rig.lines_of("deletes").empty());
    rig.set("refuses.storage", "");
  }
  const StoredRun stored = rig.await_delete();
  CHECK(stored.has_ended());
  CHECK(stored.is_settled);
  CHECK(stored.are_results_whole);
}

TEST_CASE("with no keeper, one worker's failure stops the others", "[companion]") {
  CompanionPod rig;
  rig.spec.fail_fast = true;
  rig.launch("((TPU_CONFIG_RANK == 0)) || exit 7; sleep 1000");
  rig.leave();
  const PodResult result = rig.await_delete().result();
  CHECK(result.workers.at(0).status() == Status::stopped);
  CHECK(result.workers.at(1).exit_code() == 7);
}

TEST_CASE("with no keeper, the worker that finds a stall ends the others too", "[companion]") {
  CompanionPod rig;
  StartFields fields =
      rig.run_of(rig.spec.job, "train",
                 "((TPU_CONFIG_RANK == 0)) || for i in {1..30}; do echo $i; sleep 0.1; done; sleep 1000");
  fields.stall_timeout = std::chrono::seconds(2);
  rig.spec.run = fields.record.id;
  rig.pod.detach(fields);
  rig.leave();
  CHECK(classify_attempt(rig.await_delete().result()) == RunEnd::Verdict::stalled);
}

TEST_CASE("a keeper that comes back, or dismisses, is obeyed even at the last moment", "[companion]") {
  CompanionPod rig(1);
  rig.pod.follow(rig.launch("true"));
  save_to_bucket(rig.fleet(), rig.spec.job, {});
  // The look at the TPU is the last thing before the decision.
  rig.pod.install(
      "timeout",
      fmt::format(
          R"([[ $* != *describe* ]] || {{ : >{0}/looking; until [[ -e {0}/go ]]; do sleep 0.05; done; }}
exec "${{@:4}}")",
          rig.cloud.string()));
  rig.leave();
  rig.pod.await([&] { return is_present(rig.cloud / "looking"); });
  if (GENERATE(false, true)) {
    rig.restart(std::chrono::hours(1));
    rig.set("go", "");
    rig.pod.await([&] { return rig.run().is_settled; });
  }
  CHECK_FALSE(dismiss_companions(rig.fleet(), rig.spec.job).is_deleting);
  rig.set("go", "");
  rig.pod.await([&] { return rig.pod.is_idle(); });
  CHECK(rig.lines_of("deletes").empty());
}

TEST_CASE("an end is settled without --delete_after too, and a launch that never came is an end",
          "[companion]") {
  CompanionPod rig;
  SECTION("never") {
    rig.spec.delete_after = DeleteAfter::never;
    run_and_leave(rig, "true");
    rig.pod.await([&] { return rig.pod.is_idle(); });
    CHECK(rig.run().is_settled);
    CHECK(rig.run().tpu == PodFate::unknown);
    CHECK(rig.lines_of("deletes").empty());
  }
  SECTION("no launch") {
    rig.pod.follow(rig.launch("false"));
    rig.spec.run = "29990101-000000-never";
    rig.leave();
    CHECK_FALSE(rig.await_delete().has_ended());
    const std::vector<StoredRun> runs = read_stored_runs(rig.storage, rig.spec.home);
    REQUIRE(runs.size() == 1);
    CHECK(runs[0].tpu == PodFate::deleting);
  }
}

}  // namespace tpu
