#include <nlohmann/json.hpp>

#include "base/embedded.h"
#include "support.h"
#include "vertex/image_plan.h"
#include "vertex/job_log.h"
#include "vertex/submitted_jobs.h"

namespace tpu {
namespace {

Submission submission_for(const Strings& flags) {
  Strings argv = {"submit", "--tpu_type", "v5e-4", "--command", "true"};
  append(argv, flags);
  const Settings settings = settings_from(argv);
  Problems problems;
  Submission submission =
      plan_submission(settings, settings, settings, settings, settings, settings.origin, problems);
  problems.throw_if_any();
  return submission;
}

std::string job_called(const std::string& number) {
  return "projects/12/locations/us-central1/customJobs/" + number;
}

}  // namespace

TEST_CASE("an image gets the Python that its recipes need, unless a base is given") {
  const Sandbox box;
  const auto first_line = [](const Strings& flags) {
    return cut(plan_image(submission_for(flags)).texts.front().second, '\n').first;
  };
  CHECK(first_line({"--recipe", "jax"}) == "FROM python:3.12");
  CHECK(first_line({"--recipe", "torch-xla"}) == "FROM python:3.11");
  CHECK(first_line({"--recipe", "torch-xla", "--base_image", "own"}) == "FROM own");
}

TEST_CASE("a submitted job is not tried again unless it is spot, nor cut off after a week") {
  const Sandbox box;
  const std::string plain = job_spec(submission_for({}), "image");
  const std::string spot = job_spec(submission_for({"--spot"}), "image");
  CHECK(nlohmann::ordered_json::parse(plain)["scheduling"].dump() ==
        R"({"disableRetries":true,"timeout":"31536000s"})");
  CHECK_THAT(plain, Has("TPU_CONFIG_ATTEMPT"));
  CHECK_THAT(spot, !Has("disableRetries") && !Has("TPU_CONFIG_ATTEMPT"));
}

TEST_CASE("the image's entry point hides the statuses at which Vertex AI runs a job again") {
  const Sandbox box;
  box.write("start.sh", embedded_files().at("lib/vertex/image/start.sh"));
  for (const auto& [given, shown] : std::map<int, int>{{0, 0}, {7, 7}, {134, 1}, {139, 1}}) {
    box.write("steps", "exit " + std::to_string(given));
    CHECK(run_bash("bash start.sh steps").status == shown);
  }
}

TEST_CASE("a job's time limit is that of its spec, or else a week") {
  const auto reached = [](const std::string& scheduling) {
    return parse_custom_jobs(R"({"name": "a", "startTime": "2026-01-01T00:00:00Z",
        "endTime": "2026-01-08T00:00:09Z", "jobSpec": {"scheduling": {)" +
                             scheduling + "}}}")
        .value_or(std::vector<CustomJob>())
        .at(0)
        .reached_timeout();
  };
  CHECK(reached(""));
  CHECK(reached(R"("timeout": "60s")"));
  CHECK_FALSE(reached(R"("timeout": "31536000s")"));
}

TEST_CASE("a job's log is chosen from by host, time, pattern and count") {
  const std::vector<LogEntry> entries = {
      {"1", 10, 0, kOut, "a1\nb1\n"}, {"2", 20, 1, kOut, "a2"}, {"3", 30, 0, kOut, "a3"}};
  const auto shown = [&](const LogChoice& choice) {
    JobLog log(0, choice);
    Strings lines;
    for (const LogEntry& line : log.take(entries)) lines.push_back(line.text);
    CHECK(log.take(entries).empty());
    CHECK(log.take({{"4", 40, 1, kOut, "b4\nb5"}}).size() == 2);
    return join(lines, " ");
  };
  CHECK(shown({}) == "a1 b1 a2 a3");
  CHECK(shown({.hosts = {1}}) == "a2");
  CHECK(shown({.tail = 1}) == "a2 a3");
  CHECK(shown({.since = 25}) == "a3");
  CHECK(shown({.pattern = Pattern("^b")}) == "b1");
}

TEST_CASE("a submitted job is found by each of its names, newest first") {
  const Sandbox box;
  const SubmittedJobs jobs("state/submitted");
  const auto ids = [&](const std::string& wanted) {
    Strings found;
    for (const SubmittedJob& job : jobs.find(wanted)) found.push_back(job.id);
    return found;
  };
  CHECK(ids("train").empty());
  jobs.save({"first", "train", job_called("1"), "own", 100});
  jobs.save({"again", "train", job_called("2"), "own", 200});
  for (const char* damaged : {"", "{", "[]", R"({"format": 1, "name": "train", "full_name": "--help"})"}) {
    box.write("state/submitted/damaged.json", damaged);
    CHECK(ids("train") == Strings{"again", "first"});
  }
  for (const std::string& wanted : Strings{"first", "1", job_called("1")})
    CHECK(ids(wanted) == Strings{"first"});
  CHECK(jobs.find(job_called("1")).at(0).project == "own");
  CHECK(jobs.find(job_called("3")).at(0).project == "12");
  CHECK(ids(job_called("3\" OR \"")).empty());

  box.write("state/submitted/later.json",
            R"({"format": 2, "name": "new", "full_name": ")" + job_called("4") + "\"}");
  CHECK_THROWS_WITH(ids("new"), Has("a later tpu-config"));
  CHECK(ids("train").size() == 2);
}

}  // namespace tpu
