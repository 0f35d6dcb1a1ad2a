#include "config/values.h"
#include "gcloud/description.h"
#include "gcloud/messages.h"
#include "gcloud/route_record.h"
#include "pods/group/ranks.h"
#include "pods/group/routes.h"
#include "support.h"

namespace tpu {
namespace {

constexpr UnixMs kNoon = 1'800'000'000'000;

/// Each word is a VM's "STATUS/ACTION". They are a spot TPU slice, and those that are off were preempted long
/// ago.
GroupView view_of(const std::string& states) {
  std::vector<Member> members;
  std::vector<Vm> vms;
  for (const std::string& state : words(states)) {
    const auto [status, action] = cut(state, '/');
    const std::string id = std::to_string(members.size());
    members.push_back({"g-" + id, "z", status.empty() ? "" : id, status, action});
    if (!status.empty()) vms.push_back({"g-" + id, "z", id, status});
  }
  GroupView view = join_lists(members, vms);
  view.hardware = {"tpu7x-standard-4t", true};
  view.preemptions = {{"1", kNoon - 1000}};
  view.group = {.size = static_cast<int>(members.size()), .has_workload_policy = true, .repairs = false};
  return view;
}

PodState::Phase judged(const GroupView& view) {
  return judge_group(view, "g", kNoon).phase;
}

std::vector<Vm> numbered(const Strings& numbers, const std::string& type = "tpu7x-32") {
  std::vector<Vm> vms;
  vms.reserve(numbers.size());
  for (const std::string& number : numbers) {
    vms.push_back({.name = "g-" + std::to_string(vms.size()),
                   .metadata = {{"agent-worker-number", number}, {"accelerator-type", type}}});
  }
  return vms;
}

}  // namespace

TEST_CASE("gcloud's lists of a group") {
  const auto members =
      parse_members(R"([{"instance": "https://x/zones/z/instances/g-a", "currentAction": "CREATING",
      "lastAttempt": {"errors": {"errors": [{"code": "C", "message": "no room"}]}}}])");
  REQUIRE(members.size() == 1);
  CHECK(Strings{members[0].name, members[0].zone, members[0].status, members[0].failure} ==
        Strings{"g-a", "z", "", "no room"});

  const Vm vm = parse_vms(R"([{"name": "g-a", "zone": "https://x/zones/z", "id": "7", "status": "RUNNING",
      "machineType": "x/ct6e-standard-4t", "scheduling": {"preemptible": true},
      "metadata": {"items": [{"key": "created-by", "value": "projects/1/regions/r/instanceGroupManagers/g"}]},
      "networkInterfaces": [{"networkIP": "10.0.0.2", "accessConfigs": [{}]}, {"accessConfigs": [{"natIP": "1.2.3.4"}]}]}])")
                    .at(0);
  CHECK(Strings{vm.internal_address, vm.external_address} == Strings{"10.0.0.2", "1.2.3.4"});
  CHECK((vm.hardware.is_tpu() && vm.hardware.is_spot));
  CHECK(parse_group(R"({"name": "g", "region": "x/r", "targetSize": 2})").owns(vm));
  CHECK_FALSE(parse_group(R"({"name": "g", "region": "x/other", "targetSize": 2})").owns(vm));
  CHECK_FALSE(Hardware{"c3-standard-4"}.is_tpu());

  for (const char* bad :
       {"", "{}", "null", "[1]", R"([{"name": "a';b", "zone": "z", "id": "1", "status": "S"}])"})
    CHECK_THROWS_AS(parse_vms(bad), std::runtime_error);
  CHECK_THROWS_AS(parse_group(R"({"name": "g", "zone": "z"})"), std::runtime_error);
  CHECK(parse_timestamp("2026-01-02T03:04:05.678-08:00") == parse_timestamp("2026-01-02T11:04:05.123456Z"));
}

TEST_CASE("what a group's state means") {
  using enum PodState::Phase;
  CHECK(judged(view_of("RUNNING RUNNING/VERIFYING")) == ready);
  CHECK(judged(view_of("")) == absent);
  CHECK(judged(view_of("/CREATING /CREATING")) == queued);
  CHECK(judged(view_of("RUNNING STAGING/CREATING")) == coming);
  CHECK(judged(view_of("REPAIRING TERMINATED")) == coming);
  CHECK(judged(view_of("STOPPING/DELETING RUNNING/DELETING")) == leaving);
  CHECK(judged(view_of("TERMINATED TERMINATED")) == dead);
  CHECK(judged(view_of("TERMINATED TERMINATED/RECREATING")) == coming);
  CHECK(judged(view_of("SUSPENDED SUSPENDED")) == stopped);
  CHECK(judge_group(view_of("STOPPING TERMINATED"), "g", kNoon).is_dying);

  GroupView half = view_of("RUNNING TERMINATED");
  CHECK(judged(half) == dead);
  half.preemptions.clear();
  CHECK(judged(half) == stopped);
  half.vms[1].stopped = kNoon - 1000;
  CHECK(judged(half) == coming);

  GroupView unlisted = view_of("RUNNING RUNNING");
  unlisted.vms.clear();
  CHECK(judged(unlisted) == unknown);
}

TEST_CASE("only a spot slice that nobody stopped is dead") {
  const auto when = [](const std::function<void(GroupView&, Group&)>& change) {
    GroupView view = view_of("TERMINATED TERMINATED");
    Group group = view.group.value_or(Group());
    change(view, group);
    view.group = group;
    return judged(view);
  };
  CHECK(when([](GroupView& view, Group&) { view.hardware.is_spot = false; }) == PodState::Phase::stopped);
  CHECK(when([](GroupView& view, Group&) { view.hardware.machine = "a4-highgpu-8g"; }) ==
        PodState::Phase::stopped);
  CHECK(when([](GroupView&, Group& group) { group.parked = 2; }) == PodState::Phase::stopped);
  CHECK(when([](GroupView&, Group& group) { group = {.size = 2, .repairs = true}; }) ==
        PodState::Phase::coming);
  CHECK(when([](GroupView& view, Group&) { view.preemptions.clear(); }) == PodState::Phase::stopped);
  CHECK(when([](GroupView& view, Group&) {
          view.preemptions = {{"99", kNoon}};
        }) == PodState::Phase::stopped);
  CHECK(when([](GroupView& view, Group&) { view.vms[1].started = kNoon - 500; }) == PodState::Phase::stopped);
  CHECK(when([](GroupView& view, Group&) { view.vms[1].started = kNoon - 2000; }) == PodState::Phase::dead);
  const Vm started{"g-0", "z", "0", "RUNNING"};
  CHECK(join_lists({{"g-0", "z", "0", "TERMINATED"}}, {started}).members[0].status != "TERMINATED");
}

TEST_CASE("a slice that is FAILED is not ready, though its VMs run") {
  GroupView view = view_of("RUNNING RUNNING");
  view.group =
      parse_group(R"({"name": "g", "zone": "z", "targetSize": 2, "resourcePolicies": {"workloadPolicy": "p"},
      "status": {"appliedAcceleratorTopologies": [{"state": "FAILED"}]}})");
  const PodState state = judge_group(view, "g", kNoon);
  CHECK(state.phase == PodState::Phase::stopped);
  CHECK(state.text == "g is RUNNING, but its slice is FAILED");
}

TEST_CASE("a group's health") {
  const auto health = [](const std::string& states) {
    return judge_health(view_of(states).members, {"g", "0,1"});
  };
  CHECK(health("RUNNING RUNNING /CREATING").gone.empty());
  CHECK(health("REPAIRING REPAIRING").gone.empty());
  CHECK(health("RUNNING").gone == Indexes{0});
  CHECK(health("RUNNING STOPPING").has_died);
  CHECK(health("STOPPING/DELETING STOPPING/DELETING").gone == Indexes{0});
  CHECK_FALSE(health("STOPPING/DELETING STOPPING/DELETING").has_died);
}

TEST_CASE("ranks are the worker numbers") {
  CHECK(order_by_number(numbered({"2", "0", "1"}), "g") == std::vector<size_t>{1, 2, 0});
  CHECK_FALSE(order_by_number(numbered({"", ""}), "g"));
  CHECK_FALSE(order_by_number(numbered({"0", "0"}, "tpu7x-8"), "g"));
  CHECK_THROWS_WITH(order_by_number(numbered({"0", "0"}), "g"), Has("g-0 and g-1 are both worker 0"));
  CHECK_THROWS_WITH(order_by_number(numbered({"0", "2"}), "g"), Has("no VM is worker 1"));
  CHECK_THROWS_WITH(order_by_number(numbered({"0", "x"}), "g"), Has("g-1 has no worker number"));
  CHECK(worker_number(parse_identity("id 7\ntpu-env OTHER_WORKER_ID: '9'\ntpu-env WORKER_ID: '3'\n")) == 3U);
  CHECK(workers_of_type("tpu7x-128") == 16);
}

TEST_CASE("one VM's route gives another's") {
  const Vm sample{"g-a", "z1", "1", "RUNNING", "10.0.0.1", "1.1.1.1"};
  const Vm other{"g-b", "z2", "2", "RUNNING", "10.0.0.2", "2.2.2.2"};
  const auto tunnel = [](const Vm& vm) {
    return "ProxyCommand python3 gcloud.py compute start-iap-tunnel '" + vm.name +
           "' '%p' --listen-on-stdin --project=g-a --zone=" + vm.zone;
  };
  const std::string strict = "StrictHostKeyChecking=yes";
  const Route route = route_like(
      {.options = {"HostKeyAlias=compute.1", strict, tunnel(sample), strict}, .destination = "me@compute.1"},
      sample, other);
  CHECK(route.options ==
        Strings{"HostKeyAlias=compute.2", "StrictHostKeyChecking=no", tunnel(other), strict});
  CHECK(route.destination == "me@compute.2");
  CHECK(route_like({.destination = "me@10.0.0.1"}, sample, other).destination == "me@10.0.0.2");
  CHECK_THROWS(route_like({.destination = "me@9.9.9.9"}, sample, other));
}

TEST_CASE("a certificate outlives the gcloud that deletes it") {
  const Sandbox box;
  box.write("theirs", "signed");
  setenv(kRouteFolder, box.path.c_str(), 1);
  stand_in_for_ssh({"-o CertificateFile=theirs", "-o", "HostKeyAlias=compute.1", "me@host", "--", "true"});
  unsetenv(kRouteFolder);
  fs::remove("theirs");
  const Route route = read_vm_route(box.path).value_or(Route());
  REQUIRE(route.destination == "me@host");
  CHECK(read_or_empty(route.options[0].substr(kCertificateOption.size())) == "signed");
}

TEST_CASE("Compute Engine's errors") {
  const auto error = [](const std::string& text) {
    return "ERROR: (gcloud.compute.x) Some requests did not succeed:\n - " + text + "\n";
  };
  CHECK(says_group_is_missing(
      error("The resource 'projects/p/zones/z/instanceGroupManagers/g' was not found"), "g"));
  CHECK_FALSE(says_group_is_missing(error("The resource 'projects/g' was not found"), "g"));
  CHECK(classify_failure(error("Required 'compute.instances.list' permission for 'projects/p'")) ==
        GcloudFailure::permission);
  CHECK(classify_failure(error("Rate Limit Exceeded")) == GcloudFailure::passing);
}

}  // namespace tpu
