#include "keeper/runner/findings.h"
#include "keeper/runner/queue.h"
#include "keeper/store/job_format.h"
#include "keeper/store/storing.h"
#include "report/job_status.h"
#include "support.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;

struct Notices : Narrator {
  void on_notice(const std::string& line) override { text += line + "\n"; }
  void on_detail(const std::string& /*line*/) override {}
  void on_waiting(const std::string& /*text*/) override {}
  std::string text;
};

struct JobScene {
  Job resolved(const std::string& flags = "", const std::string& command = "echo \"$@\"") {
    Strings argv = words("--tpu_name t --tpu_zone z --project p --name train --restarts 2");
    append(argv, {"--command", command});
    append(argv, words(flags));
    const Settings settings = settings_from(argv);
    Problems problems;
    Job job{.target = settings, .create = settings, .connection = settings, .keep = settings};
    job.steps = plan_job(settings, settings, settings.origin, problems);
    problems.throw_if_any();
    resolve_job(loop, job);
    return job;
  }

  /// As its keeper left it when it was killed.
  JobFolder stored_in(const KeeperStage& stage, int attempt = 1) {
    const HeldJob held = store_job(loop, notices, resolved());
    KeeperState state = held.folder.state();
    state.progress.attempt = attempt;
    state.stage = stage;
    held.folder.save(state);
    return held.folder;
  }

  const Sandbox box;
  Loop loop;
  Notices notices;
};

RunRecord job_record(const std::string& job, UnixMs started, bool is_live, const Job& like,
                     const Strings& marks = {}) {
  RunRecord run{.id = "run-" + job, .name = like.name, .job = job, .job_digest = like.digest.word()};
  run.has_results = !like.keep.fetch.empty();
  run.job_marks = marks;
  run.started = started;
  run.ranks = {0};
  run.workers[0] = {
      is_live ? WorkerRecord::State::running : WorkerRecord::State::ended, {.ending = Exited()}, 1h};
  return run;
}

}  // namespace

TEST_CASE_METHOD(JobScene, "a job's digest covers what the user means by the same job, and no more") {
  box.write("code", "one");
  const Job job = resolved("--env A=1 --upload code -- x");
  const auto differs = [&](const std::string& flags) {
    return differences(resolved(flags), *JobDigest::from_word(job.digest.word()));
  };
  CHECK(differs("--env A=1 --upload code --verbose --output none --retries 9 --grace 1s --worker all -- x")
            .empty());
  CHECK(differs("--env A=2 --upload code -- x") == Strings{"variables"});
  CHECK(differs("--env A=1 --env B= --upload code -- x") == Strings{"variables"});
  CHECK(differs("--env A=1 --upload code -- x y") == Strings{"arguments"});
  for (const std::string more : {"--sudo", "--worker 0", "--workdir w", "--venv v", "--keep_going"})
    CHECK(differs("--env A=1 --upload code " + more + " -- x") == Strings{"steps"});
  CHECK(resolved("--env A=1").digest.variables != job.digest.variables);

  fs::last_write_time("code", fs::last_write_time("code") - 1h);
  CHECK(resolved("--upload code").digest.uploads == job.digest.uploads);
  box.write("code", "two");
  CHECK(resolved("--upload code").digest.uploads != job.digest.uploads);
}

TEST_CASE_METHOD(JobScene, "a stored job comes back whole, but for the values of its variables") {
  const Job job = resolved(
      "--env TOKEN=hunter2 --fetch a:out --timeout 1h --fallback_zone y --delete_after end", "echo \xff");
  const JobFolder folder = store_job(loop, notices, job).folder;
  const Job back = folder.job();
  CHECK(encode_job(back) == encode_job(job));
  CHECK(back.steps.composition.text == job.steps.composition.text);
  CHECK(back.steps.spec.timeout == 1h);
  CHECK(back.steps.environment == Variables{{"TOKEN", ""}});
  CHECK(back.keep.fetch == Strings{"a:" + (box.path / "out").string()});
  CHECK(back.address.places == Strings{"z", "y"});

  write_file(folder.path() / "state.json", "{");
  CHECK_THROWS_AS(folder.state(), BadInput);
  CHECK(jobs_of(job.address).empty());
  write_file(folder.path() / "format", "2\n");
  CHECK_THROWS_WITH(folder.job(),
                    "a later tpu-config wrote " + folder.path().string() + "; upgrade this one");
}

TEST_CASE("each stage of a keeper is stored and read back") {
  const JobEnd end{JobEnd::Kind::deleted, "why", {"detail"}, 5};
  for (const KeeperStage& stage :
       {KeeperStage(Acquiring{.asked = 3}), KeeperStage(Checking{.misses = 2}), KeeperStage(Launching()),
        KeeperStage(Following()), KeeperStage(Settling{.end = {RunEnd::Verdict::failed}}),
        KeeperStage(Recovering{.trouble = "x"}), KeeperStage(WindingUp{end, WindingUp::Task::remove}),
        KeeperStage(Ended{end, Ended::Tpu::unknown})}) {
    const std::string text = encode_state({{.job = "j", .run = {.fate = JobRun::Fate::written_off}}, stage});
    CHECK(decode_state(text).stage.index() == stage.index());
    CHECK(encode_state(decode_state(text)) == text);
  }
}

TEST_CASE_METHOD(JobScene, "the same command goes on with a job until it is over") {
  const JobEnd success{JobEnd::Kind::succeeded}, failure{JobEnd::Kind::failed}, stop{JobEnd::Kind::stopped};
  const std::vector<std::pair<KeeperStage, bool>> goes_on = {
      {Following(), true},
      {Acquiring(), true},
      {WindingUp{failure, WindingUp::Task::fetch}, true},
      {WindingUp{success, WindingUp::Task::remove}, true},
      {WindingUp{failure, WindingUp::Task::linger}, false},
      {WindingUp{stop, WindingUp::Task::halt}, false},
      {Ended{success}, false}};
  const auto [stage, expected] = goes_on.at(GENERATE(range<size_t>(0, 7)));
  const JobFolder first = stored_in(stage);
  CHECK((store_job(loop, notices, resolved()).folder.path() == first.path()) == expected);
  CHECK((first.state().in<Ended>() == nullptr) == expected);
}

TEST_CASE_METHOD(JobScene, "another job takes a name only from one that never started, or by --replace") {
  stored_in(Acquiring(), /*attempt=*/0);
  CHECK_NOTHROW(store_job(loop, notices, resolved("--env A=1")));
  stored_in(Following());
  CHECK_THROWS_AS(store_job(loop, notices, resolved("--env A=1")), BadInput);
  CHECK_NOTHROW(store_job(loop, notices, resolved("--env A=1 --tpu_zone other")));
  CHECK_NOTHROW(store_job(loop, notices, resolved("--env A=1 --replace")));
}

TEST_CASE_METHOD(JobScene, "the workers' records tell a job's own runs from a namesake's") {
  const Job job = resolved();
  const std::string id = "ours";
  const auto survey = [&](const std::vector<RunRecord>& runs, const Strings& over_here = {}) {
    return survey_runs(runs, {job, id, over_here});
  };
  CHECK(survey({job_record("a", 1, true, resolved())}).namesake->refusal.empty());
  CHECK(survey({job_record("a", 1, false, resolved())}).namesake->job == "a");
  CHECK(contains(survey({job_record("a", 1, true, resolved("-- x"))}).namesake->refusal, "arguments"));
  CHECK_FALSE(survey({job_record("a", 1, false, job, {"ended"})}).namesake);
  CHECK_FALSE(survey({job_record("a", 1, false, job)}, {"a"}).namesake);
  CHECK_FALSE(survey({job_record("a", 1, false, job), job_record("b", 2, false, job, {"stopped"})}).namesake);
  CHECK_FALSE(survey({job_record("a", 1, false, job), job_record(id, 2, true, job)}).is_replaced);
  CHECK(survey({job_record(id, 2, false, job), job_record("b", 3, true, job)}).is_replaced);
  CHECK(survey({job_record(id, 2, false, job, {"stopped"})}).is_stopped);
}

TEST_CASE_METHOD(JobScene, "--after waits for a keeper that may yet get its TPU back") {
  const WindingUp removing{{JobEnd::Kind::pod_lost}, WindingUp::Task::remove};
  StoredJob ahead{
      JobFolder("f"), resolved(), {{.tpu = {.id = "1", .is_gone = true}}, removing}, /*keeper=*/7};
  Job queued{.id = "later", .name = "eval"};
  queued.keep.after = "train";
  const auto has_to_wait = [&] {
    return find_forerunner(queued, {ahead}, /*is_joining=*/false).answer.state ==
           event::Awaited::State::going_on;
  };
  CHECK(has_to_wait());
  SECTION("and not for one that is dead") {
    ahead.keeper = 0;
  }
  SECTION("nor for one that only has the delete left") {
    ahead.state.progress.tpu.is_gone = false;
  }
  CHECK_FALSE(has_to_wait());
}

TEST_CASE_METHOD(JobScene, "results keep a TPU until they, or the same paths, have been fetched") {
  const Job job = resolved("--fetch a:out");
  const std::string id = "ours";
  const auto unfetched = [&](const std::vector<RunRecord>& runs) {
    return inspect_runs(runs, {job, id}, 9).unfetched;
  };
  const RunRecord earlier = job_record("a", 1, false, job, {"stopped"});
  CHECK(unfetched({earlier}) == "train");
  CHECK(unfetched({earlier, job_record(id, 2, false, resolved("--fetch b:out"), {"saved"})}) == "train");
  CHECK(unfetched({earlier, job_record(id, 2, false, job, {"ended"})}) == "train");
  CHECK(unfetched({earlier, job_record(id, 2, false, resolved("--fetch ~/a/:x --fetch b:y"), {"saved"})})
            .empty());
  CHECK(unfetched({job_record("a", 1, false, job, {"saved"})}).empty());
}

TEST_CASE_METHOD(JobScene, "status has at most four lines, and what needs the user comes first") {
  StoredJob stored{
      JobFolder("f"), resolved("--fetch a:out --delete_after end --linger 10m"), {}, /*keeper=*/7};
  Progress& progress = stored.state.progress;
  progress = {
      .attempt = 3, .run = {.id = "r", .attempt = 3}, .tpu = {.id = "1", .acquired = 1000}, .doing = "x"};
  const auto lines = [&](JobStatus::Tpu tpu = JobStatus::Tpu::billing) {
    const Strings shown = job_status_lines({.stored = stored, .now = 61'000, .tpu = tpu});
    CHECK(shown.size() <= 4);
    return shown;
  };
  const JobEnd crash{JobEnd::Kind::failed, "exit 1 on [1]", {"[1] exit 1: \x1b[31mValueError"}};

  stored.state.stage = WindingUp{.end = crash, .task = WindingUp::Task::linger, .linger_until = 181'000};
  CHECK(lines()[0].ends_with("in attempt 3; [1] exit 1: ValueError"));
  CHECK(contains(lines()[3], "up 1m00s; --linger deletes it in 2m00s"));

  progress.needs = "run: gcloud auth login";
  CHECK(lines()[0].ends_with("needs you: run: gcloud auth login"));
  stored.keeper = 0;
  CHECK(contains(lines()[0], "has died"));

  stored.state.stage = Ended{.end = crash, .tpu = Ended::Tpu::left, .why = "it is not ours"};
  CHECK(lines()[0].ends_with("as it is not ours; to delete it: tpu-config delete"));
  CHECK(lines(JobStatus::Tpu::absent)[0].starts_with("train: failed at"));
  progress.results = {Results::Status::absent, "no worker has a"};
  CHECK(lines()[0].starts_with("--fetch has not succeeded: no worker has a"));

  progress.results = {};
  progress.restarts.used = 2;
  stored.state.stage =
      Ended{.end = {JobEnd::Kind::pod_lost, "t is PREEMPTED"}, .tpu = Ended::Tpu::deleted, .at = 31'000};
  CHECK(lines(JobStatus::Tpu::absent)[0].ends_with("with --restarts 2 used up: t is PREEMPTED"));
  CHECK(contains(lines(JobStatus::Tpu::absent)[2], "t was deleted at"));
}

}  // namespace tpu
