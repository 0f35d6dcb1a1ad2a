#include <cstdio>

#include "config/sweep_values.h"
#include "keeper/store/job_format.h"
#include "keeper/table.h"
#include "night/sweep_night.h"
#include "support.h"
#include "sweep/journal.h"
#include "sweep/tasks.h"

namespace tpu {
namespace {

Strings texts_of_points(const Strings& sweep) {
  Strings texts;
  for (const Point& point : read_points(sweep)) texts.push_back(point.text());
  return texts;
}

/// A sweep whose tasks end as the test says.
struct StagedSweep {
  SweepRules rules{.may_create = true, .deletes = true};
  SweepState state;
  Job job{.id = "sweep"};

  StagedSweep(const std::string& values, int tpus) {
    begin_round(rules, state, {read_points({"X=" + values}), lane_names("t", tpus)});
    advance(rules, state, sweep_event::Started(), 1);
  }

  KeeperState state_of_task(int number) const {
    const std::vector<SweepTask> tasks = tasks_of(state);
    const auto task = std::ranges::find(tasks, number, &SweepTask::number);
    REQUIRE(task != tasks.end());
    return first_state_of(job, state, *task, 1);
  }
  void end_lane_task(int lane, JobEnd::Kind kind = JobEnd::Kind::succeeded) {
    const int number = state.lanes.at(lane).task;
    advance(rules, state, sweep_event::Reported{number, {{.tpu = {.id = "tpu"}}, Ended{{kind, "why"}}}}, 1);
  }
  /// Its run has ended, and so has its task if `stage` says so.
  void report_point(int point, const KeeperStage& stage, Results::Status results = Results::Status::pending) {
    const int number = state.points.at(point).task;
    Progress progress = state_of_task(number).progress;
    progress.attempt = 1;
    progress.has_left_tpu = true;
    progress.results.status = results;
    advance(rules, state, sweep_event::Reported{number, {progress, stage}}, 1);
  }
  std::string stages() const {
    Strings names;
    for (const PointState& point : state.points) names.push_back(name_of(point.stage));
    return join(names, " ");
  }
};

TEST_CASE("a grid has every combination, and a file's numbers stay as they are written", "[sweep]") {
  const Sandbox sandbox;
  CHECK(texts_of_points({"LR=1e-3,3e-4", "B=1,2"}) ==
        Strings{"B=1 LR=1e-3", "B=2 LR=1e-3", "B=1 LR=3e-4", "B=2 LR=3e-4"});
  sandbox.write("points", "\xef\xbb\xbf{\"A\": 1.50, \"B\": true}\r\n\r\n{\"A\": \"x y\"}");
  CHECK(texts_of_points({"@points", "C=1"}) == Strings{"A=1.50 B=true C=1", "A='x y' C=1"});
  CHECK_THROWS_WITH(read_points({"@points", "B=1"}), Has("B is given twice"));
  for (const char* line :
       {"[1]", "3", "{}", R"({"A": [1]})", R"({"A": {"B": 1}})", R"({"A": null})", R"({"A": 1, "A": 2})",
        R"({"A": 1} {"A": 2})", R"({"a b": 1})", R"({"": 1})", "A=1"}) {
    CAPTURE(line);
    sandbox.write("points", std::string("{\"A\": 0}\n") + line);
    CHECK_THROWS_WITH(read_points({"@points"}), Has("points:2: "));
  }
}

TEST_CASE("a config file's lists keep their order, their commas and the spelling of numbers", "[sweep]") {
  const Sandbox sandbox;
  sandbox.write("a.toml", "sweep = {Z = ['é,x', 1e-3, ''], A = [0x10, false]}");
  const Strings sweep = settings_from({"--config_file", "a.toml"}).sweep;
  REQUIRE(sweep.size() == 2);
  CHECK(parse_sweep_list(sweep[0]).values == Strings{"é,x", "1e-3", ""});
  CHECK(sweep[1] == "A=0x10,false");
}

TEST_CASE("a point's name depends only on its values, and is safe as a folder's", "[sweep]") {
  CHECK(point_name({{"LR", "1e-3"}, {"SEED", "1"}}) == "1e-3_1-21064f");
  CHECK(read_points({"A=1", "B=2"})[0].name == read_points({"B=3,2", "A=1"})[1].name);
  CHECK(point_name({{"A", "1"}}) != point_name({{"B", "1"}}));
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int i = 0; i < 200; ++i) {
    const std::string name = point_name({{"A", awkward_text(random, 40)}});
    CAPTURE(name);
    CHECK((made_of(name, "-_.") && made_of(name.substr(0, 1), "") && name.size() <= 37));
  }
}

TEST_CASE("the next point starts while the last settles, and a TPU closes only after that", "[sweep]") {
  StagedSweep sweep("1,2", 1);
  sweep.end_lane_task(0);
  sweep.report_point(0, Settling{{RunEnd::Verdict::succeeded}});
  CHECK(sweep.stages() == "finishing running");
  sweep.report_point(1, Ended());
  CHECK(sweep.state.lanes[0].stage == Lane::Stage::ready);
  sweep.report_point(0, Ended(), Results::Status::incomplete);
  CHECK(sweep.stages() == "failed succeeded");
  CHECK_THAT(sweep.state_of_task(sweep.state.lanes[0].task).in<WindingUp>()->unsaved, Has("not been saved"));
}

TEST_CASE("a point whose launch was lost with its TPU gets a new number, and uses no restart", "[sweep]") {
  StagedSweep sweep("1", 1);
  sweep.end_lane_task(0);
  const PointState& point = sweep.state.points[0];
  Progress progress = sweep.state_of_task(point.task).progress;
  const auto loses_tpu = [&] {
    progress.tpu.is_gone = true;
    const Ended lost{{JobEnd::Kind::pod_lost, "preempted"}};
    advance(sweep.rules, sweep.state, sweep_event::Reported{point.task, {progress, lost}}, 1);
    sweep.end_lane_task(0);
    REQUIRE(sweep.stages() == "running");
    progress = sweep.state_of_task(point.task).progress;
    advance(sweep.rules, sweep.state, sweep_event::Reported{point.task, {progress, Checking()}}, 1);
    CHECK_FALSE(point.run.is_under_way());
  };
  loses_tpu();
  CHECK(progress.attempt == 0);
  progress.run = {.id = "run", .attempt = 1, .fate = JobRun::Fate::written_off};
  loses_tpu();
  CHECK(progress.attempt == 1);

  // The TPU is back, and that launch had started.
  progress.run = {.id = "run", .attempt = 1, .fate = JobRun::Fate::started};
  advance(sweep.rules, sweep.state, sweep_event::Reported{point.task, {progress, Following()}}, 1);
  CHECK(point.run.is_under_way());
  CHECK(point.attempts.size() == 1);
}

TEST_CASE("three failures hold the queue while they settle, and then end it", "[sweep]") {
  StagedSweep sweep("1,2,3,4", 1);
  sweep.end_lane_task(0);
  for (const int point : {0, 1, 2}) sweep.report_point(point, Settling{{RunEnd::Verdict::failed}});
  CHECK(sweep.stages() == "finishing finishing finishing waiting");
  for (const int point : {0, 1}) sweep.report_point(point, Ended{{JobEnd::Kind::failed}});
  SECTION("unless one was a preemption") {
    sweep.report_point(2, Ended{{JobEnd::Kind::worker_lost}});
    sweep.end_lane_task(0);
    CHECK(sweep.stages() == "failed failed lost running");
  }
  SECTION("and a repeat starts with the untried") {
    sweep.report_point(2, Ended{{JobEnd::Kind::failed}});
    CHECK(sweep.state.is_over());
    begin_round(sweep.rules, sweep.state, {read_points({"X=1,2,3,4"}), {""}});
    advance(sweep.rules, sweep.state, sweep_event::Started(), 1);
    sweep.end_lane_task(0);
    CHECK(sweep.stages() == "waiting waiting waiting running");
  }
}

TEST_CASE("no more TPUs are asked for than there are points, until one has to wait", "[sweep]") {
  StagedSweep sweep("1", 3);
  REQUIRE(tasks_of(sweep.state).size() == 1);
  advance(sweep.rules, sweep.state, sweep_event::Reported{.task = 1, .is_waiting = true}, 1);
  REQUIRE(tasks_of(sweep.state).size() == 2);
  sweep.end_lane_task(1);
  CHECK(sweep.state.points[0].lane == 1);
  CHECK(tasks_of(sweep.state).front().asked_end);
}

TEST_CASE("a setup that could not be stopped is halted before its TPU is used again", "[sweep]") {
  StagedSweep sweep("1", 1);
  sweep.state.lanes[0].is_cancelled = true;
  const Progress progress{.run = {.id = "setup", .is_setup = true, .fate = JobRun::Fate::started},
                          .tpu = {.id = "tpu"}};
  const Ended ended{.end = {JobEnd::Kind::stopped}, .tpu = Ended::Tpu::left, .is_halted = false};
  advance(sweep.rules, sweep.state, sweep_event::Reported{sweep.state.lanes[0].task, {progress, ended}}, 1);
  CHECK(sweep.state_of_task(sweep.state.lanes[0].task).progress.run.id == "setup");
}

TEST_CASE("a repeat that needs no TPU still looks up one that was left running", "[sweep]") {
  StagedSweep sweep("1", 1);
  sweep.rules.deletes = false;
  sweep.end_lane_task(0);
  sweep.report_point(0, Ended());
  const sweep_event::Reported left{sweep.state.lanes[0].task,
                                   {{.tpu = {.id = "tpu"}}, Ended{.tpu = Ended::Tpu::left}}};
  advance(sweep.rules, sweep.state, left, 1);
  REQUIRE(sweep.state.has_ended());
  begin_round(sweep.rules, sweep.state, {read_points({"X=1"}), {""}});
  advance(sweep.rules, sweep.state, sweep_event::Started(), 1);
  REQUIRE(sweep.state.lanes[0].stage == Lane::Stage::closing);
  CHECK(sweep.state_of_task(sweep.state.lanes[0].task).progress.tpu.id.empty());
  const auto close_with = [&](PodState::Phase seen) {
    sweep.state = decode_journal(encode_journal(sweep.state));
    const int task = sweep.state.lanes[0].task;
    const KeeperRules rules{.role = JobRole::lane, .cloud = {.places = {"zone"}}};
    const Transition asked =
        next(rules, decode_state(encode_state(sweep.state_of_task(task))), event::Started(), 1);
    const Transition closed = next(rules, asked.state, event::Observed{{.phase = seen}}, 1);
    advance(sweep.rules, sweep.state, sweep_event::Reported{task, closed.state}, 1);
    return sweep.state.lanes[0].closed.value().tpu;
  };
  SECTION("and says no more of one that has gone") {
    CHECK(close_with(PodState::Phase::absent) == Ended::Tpu::none);
  }
  SECTION("and names it each time that the cloud cannot be asked") {
    CHECK(close_with(PodState::Phase::unknown) == Ended::Tpu::unknown);
    begin_round(sweep.rules, sweep.state, {read_points({"X=1"}), {""}});
    advance(sweep.rules, sweep.state, sweep_event::Started(), 1);
    CHECK(close_with(PodState::Phase::unknown) == Ended::Tpu::unknown);
  }
}

TEST_CASE("a journal gives values back exactly, and is refused if it is damaged or of a later release",
          "[sweep]") {
  const StagedSweep sweep("\xff\xfe,é", 1);
  const std::string journal = encode_journal(sweep.state);
  CHECK(decode_journal(journal + "{\"sweep\":").points[0].values == sweep.state.points[0].values);
  CHECK_THROWS_WITH(decode_journal("{\"format\":2}\n"), Has("a later tpu-config"));
  for (const char* line : {"{\n",
                           R"({"lanes":[{"index":5}]})"
                           "\n",
                           R"({"lanes":[{"index":0,"point":9}]})"
                           "\n"})
    CHECK_THROWS_AS(decode_journal(journal + line), std::runtime_error);
  CHECK_THROWS_AS(decode_journal(""), std::runtime_error);
}

TEST_CASE("no simulated night of a sweep breaks a rule", "[sweep][nights]") {
  if (const auto seed = parse_number(environment_value("TPU_CONFIG_SWEEP_SEED"))) {
    const sweep_night::Outcome outcome = sweep_night::simulate(*seed, /*tells_story=*/true);
    std::fputs(outcome.story.c_str(), stdout);
    CHECK(outcome.breach.empty());
    return;
  }
  // Each takes about as long as five nights of one job.
  const std::uint64_t nights = parse_number(environment_value("TPU_CONFIG_NIGHTS")).value_or(10'000) / 5;
  std::set<std::string> occurred;
  for (std::uint64_t seed = 0; seed < nights; ++seed) {
    sweep_night::Outcome outcome = sweep_night::simulate(seed);
    if (!outcome.breach.empty()) FAIL(outcome.breach << "\nto replay it: TPU_CONFIG_SWEEP_SEED=" << seed);
    occurred.merge(outcome.occurred);
  }
  if (nights < 2000) return;
  for (const char* name :
       {"a preemption at which the script exits 0", "a TPU goes silent while its point runs on",
        "a TPU that is never granted", "a point moves to another TPU", "the same command is given again",
        "someone deletes a TPU", "its machine starts it again", "three failures end it",
        "a point ends as lost", "it ends as deadline", "it ends as stopped"}) {
    INFO("no night had: " << name);
    CHECK(occurred.contains(name));
  }
}

}  // namespace
}  // namespace tpu
