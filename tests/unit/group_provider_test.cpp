#include <fmt/format.h>

#include "gcloud/route_record.h"
#include "pods/provider.h"
#include "support.h"

namespace tpu {
namespace {

/// The group g, behind a gcloud that answers from files.
class ScriptedGroup : Narrator {
 public:
  explicit ScriptedGroup(const std::string& machine) : machine_(machine) {
    box.write("bin/gcloud", fmt::format(R"(#!/bin/sh
      case "$*" in
        *list-instances*) cat members ;;
        *"instances list"*) cat vms ;;
        *"operations list"*) cat operations ;;
        *describe*) cat group ;;
        *resize*) echo "$*" | sed 's/.*--size //; s/ .*//' >>resizes; echo [] | tee members >vms ;;
        *" ssh "*) printf 'HostKeyAlias=compute.1\0me@10.0.0.1' >"${}/vm" ;;
      esac)",
                                        kRouteFolder));
    fs::permissions("bin/gcloud", fs::perms::owner_all);
    setenv("PATH", ((box.path / "bin").string() + ":" + path_).c_str(), 1);
    target_.instance_group = "g";
    target_.tpu_zone = "z";
  }
  ~ScriptedGroup() override { setenv("PATH", path_.c_str(), 1); }

  /// Each word is a VM's "STATUS/ACTION".
  void set_vms(const std::string& states) {
    Strings members;
    Strings vms;
    for (const std::string& state : words(states)) {
      const auto [status, action] = cut(state, '/');
      const std::string names = fmt::format(R"("name": "g-{0}", "id": "{0}")", members.size());
      if (!status.empty()) {
        vms.push_back(fmt::format(
            R"({{{}, "zone": "z", "status": "{}", "machineType": "{}", "scheduling": {{"preemptible": true}},
                "networkInterfaces": [{{"networkIP": "10.0.0.{}"}}]}})",
            names, status, machine_, members.size()));
      }
      members.push_back(
          fmt::format(R"({{{}, "instance": "z/instances/x", "instanceStatus": "{}", "currentAction": "{}"}})",
                      names, status, action));
    }
    box.write("members", "[" + join(members, ",") + "]");
    box.write("vms", "[" + join(vms, ",") + "]");
    box.write(
        "group",
        fmt::format(
            R"({{"name": "g", "zone": "z", "targetSize": {}, "resourcePolicies": {{"workloadPolicy": "p"}}}})",
            members.size()));
  }

  std::unique_ptr<Provider> provider() {
    return make_provider({loop_, *this, target_, create_, connection_, origins_, problems_});
  }

  const Sandbox box;

 private:
  void on_notice(const std::string& /*line*/) override {}
  void on_detail(const std::string& /*line*/) override {}
  void on_waiting(const std::string& /*text*/) override {}

  const std::string machine_;
  const std::string path_ = environment_value("PATH");
  Loop loop_;
  TargetSpec target_;
  CreateSpec create_;
  ConnectionSpec connection_;
  Origins origins_;
  Problems problems_;
};

}  // namespace

TEST_CASE("the VMs of a group that are up can be reached while another is made again") {
  ScriptedGroup group("a3-highgpu-8g");
  group.set_vms("/RECREATING RUNNING REPAIRING RUNNING");
  const auto provider = group.provider();
  CHECK_THROWS_AS(provider->find(std::nullopt), PodGone);
  provider->accept_missing_workers();
  const Pod pod = std::get<Pod>(provider->find(std::nullopt));
  Strings ways;
  for (const Route& route : pod.routes) ways.push_back(route.destination + route.problem);
  CHECK(ways == Strings{"g-0 is RECREATING", "me@10.0.0.1", "g-2 is REPAIRING", "me@10.0.0.3"});
}

TEST_CASE("a slice is replaced at its size, and known as ours, though the history cannot be written") {
  ScriptedGroup group("tpu7x-standard-4t");
  group.box.write("home/.local", "not a folder");
  group.box.write("operations", R"([{"targetId": "1", "insertTime": "2026-01-02T03:04:05Z"}])");
  group.set_vms("TERMINATED TERMINATED");
  const auto provider = group.provider();
  Lifecycle& cloud = *provider->lifecycle();
  REQUIRE(cloud.observe().phase == PodState::Phase::dead);
  CHECK_FALSE(cloud.remove());
  CHECK_FALSE(cloud.create(0, Duration::zero()));
  CHECK(read_or_empty("resizes") == "0\n2\n");
  group.set_vms("RUNNING RUNNING");
  CHECK(cloud.observe().is_ours);

  group.box.write("members", "<html>");
  CHECK(cloud.observe().phase == PodState::Phase::unknown);
  CHECK(cloud.remove().value_or(Refusal{Refusal::Kind::fatal}).kind == Refusal::Kind::passing);
  CHECK(read_or_empty("resizes") == "0\n2\n");
}

}  // namespace tpu
