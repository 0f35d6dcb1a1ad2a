#include "job/launch.h"

#include "exit_status.h"
#include "fake_pod.h"
#include "support.h"

namespace tpu {
namespace {

const Health kHealthy{.known = true};
const Health kPreempted{.known = true, .gone = {0}};

Outcome launch_with(FakePod& pod, const std::string& flags = "") {
  const Sandbox box;
  box.write("code", std::string(300'000, 'x'));  // Enough to need rsync.
  const Settings settings = settings_from(words("--command true " + flags));
  Problems problems;
  Plan plan = plan_job(settings, settings, settings.origin, problems);
  problems.throw_if_any();
  Fleet fleet(pod.site);
  return launch_on(fleet, plan);
}

}  // namespace

TEST_CASE("a launch starts each worker once, and can be repeated in one process") {
  FakePod pod(3);
  pod.machines[1].reachable = false;
  pod.machines[2].ending = "exit 7 5 -";
  const Outcome first = launch_with(pod);
  CHECK(exit_status(first) == 1);
  CHECK(first.pod.workers[1].status() == Status::unreachable);
  CHECK(first.pod.workers[2].exit_code() == 7);
  CHECK(pod.orders == Strings{"0 go", "2 go"});
  CHECK(pod.shown == "02");

  pod.machines.assign(3, {});
  CHECK(exit_status(launch_with(pod)) == 0);
  CHECK(pod.count("go") == 5);
}

TEST_CASE("stale routes are found anew before anything is sent") {
  FakePod pod(2);
  pod.routes_are_stale = true;
  CHECK(exit_status(launch_with(pod)) == 0);
  CHECK(pod.finds == 2);
  CHECK(pod.count("go") == 2);
}

TEST_CASE("a named launch takes each step on all workers before the next") {
  FakePod pod(2);
  pod.machines[1].namesake = "old";
  CHECK(exit_status(launch_with(pod, "--name train --replace --upload code")) == 0);
  CHECK(pod.orders ==
        Strings{"0 claim", "0 prepare", "1 claim", "1 prepare", "0 replace", "1 replace", "0 go", "1 go"});
}

TEST_CASE("a named launch that cannot happen everywhere stops nothing and leaves nothing") {
  FakePod pod(2);
  pod.machines[0].namesake = "old";
  SECTION("a live namesake") {
    CHECK(exit_status(launch_with(pod, "--name train --upload code")) == 2);
    CHECK(pod.count("prepare") == 0);
  }
  SECTION("a worker out of reach") {
    pod.machines[1].reachable = false;
    pod.site.connect_timeout = Duration(100);
    CHECK(exit_status(launch_with(pod, "--name train --replace")) == 3);
    CHECK(pod.orders == Strings{"0 withdraw"});
  }
  SECTION("an upload that fails") {
    pod.machines[1].upload_failure = "disk full";
    CHECK(exit_status(launch_with(pod, "--name train --replace --upload code")) == 1);
    CHECK(pod.count("withdraw") == 2);
  }
  CHECK(pod.count("replace") + pod.count("go") == 0);
}

TEST_CASE("--fail_fast stops those that run and cancels those that wait") {
  FakePod pod(3);
  pod.machines[0].ending = "";
  pod.machines[1].ending = "exit 1 5 -";
  CHECK(exit_status(launch_with(pod, "--fail_fast --parallel 2")) == 1);
  CHECK(Strings(pod.orders.end() - 4, pod.orders.end()) == Strings{"0 go", "1 go", "0 stop", "2 leave"});
}

TEST_CASE("a preemption is exit 4, however the script ended") {
  FakePod pod(2);
  pod.healths = {kPreempted};
  SECTION("the connection is lost, and the timeout is not waited out") {
    pod.site.connect_timeout = std::chrono::hours(1);
    for (FakePod::Machine& machine : pod.machines) {
      machine.ending = "";
      machine.on_start = [&machine] { machine.reachable = false; };
    }
    CHECK(exit_status(launch_with(pod)) == 4);
  }
  SECTION("a named run exits 0") {
    CHECK(exit_status(launch_with(pod, "--name train")) == 4);
  }
  SECTION("the machine's TERM comes before the cloud admits it") {
    pod.healths = {kHealthy, kPreempted};
    pod.machines[1].ending = "exit 0 5 -t";
    CHECK(exit_status(launch_with(pod)) == 4);
  }
}

TEST_CASE("a TERM from outside is no success while the cloud cannot be asked") {
  FakePod pod(1);
  pod.machines[0].ending = "exit 0 5 -t";
  pod.healths = {Health()};
  CHECK(exit_status(launch_with(pod)) == 3);
  pod.healths = {kHealthy};
  CHECK(exit_status(launch_with(pod)) == 0);
}

// `./dev bench fake` times this at several sizes.
TEST_CASE("a very large pod") {
  const char* const asked = std::getenv("FAKE_WORKERS");
  const int size = asked != nullptr ? std::stoi(asked) : 16384;
  FakePod pod(size);
  pod.site.connect_timeout = std::chrono::minutes(5);
  CHECK(exit_status(launch_with(pod, "--name train")) == 0);
  CHECK(pod.count("go") == size);
}

TEST_CASE("a quick command does not wait for the cloud") {
  FakePod pod(2);
  pod.healths = {kHealthy};
  CHECK(exit_status(launch_with(pod)) == 0);
  CHECK(pod.health_checks == 0);
}

}  // namespace tpu
