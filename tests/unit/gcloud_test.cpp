#include <set>

#include "base/shell.h"
#include "gcloud/argv.h"
#include "gcloud/defaults.h"
#include "gcloud/description.h"
#include "gcloud/messages.h"
#include "gcloud/route_record.h"
#include "pods/hosts/host_list.h"
#include "pods/short_timeout.h"
#include "pods/tpu/routes.h"
#include "ssh/diagnosis.h"
#include "ssh/runtime_folder.h"
#include "support.h"

namespace tpu {
namespace {

TpuAddress address_from(const Strings& argv) {
  const Settings settings = settings_from(argv);
  return {settings, settings};
}

}  // namespace

TEST_CASE("gcloud's argv") {
  const Sandbox box;
  const auto shown = [](const Strings& argv) { return quote_all(address_from(argv).run_argv("ls")); };
  CHECK(shown({"--tpu_name", "t"}) == "gcloud compute tpus tpu-vm ssh t --command ls --worker all");
  CHECK(shown({"--tpu_name", "me@t", "--tpu_zone", "z", "--project", "p", "--tunnel_through_iap", "--worker",
               "1-1,3", "--ssh_flag", "-A"}) ==
        "gcloud alpha compute tpus tpu-vm ssh me@t --zone z --project p --command ls --worker 1,3 "
        "--tunnel-through-iap --ssh-flag=-A");
  CHECK(address_from({"--queued_resource", "me@q"}).slice_argv("q-1", "true")[5] == "me@q-1");
}

TEST_CASE("a route is gcloud's ssh argv without the command") {
  const auto captured =
      parse_route(words("-T -o HostKeyAlias=tpu.123-17-a/b+cd me@10.0.0.1 -- echo HostKeyAlias=tpu.1-2"));
  REQUIRE(captured);
  CHECK(captured->node_id == "123");
  CHECK(captured->route.id.worker == 17);
  CHECK(captured->route.destination == "me@10.0.0.1");
  CHECK(captured->route.options.size() == 3);
  CHECK_FALSE(parse_route(words("-Q key")));
  CHECK_FALSE(parse_route(words("host -- HostKeyAlias=tpu.1-2")));
}

TEST_CASE("descriptions") {
  const Description node = parse_description(R"({"state": "READY", "id": "7", "networkConfigs": [{}, {}],
      "networkEndpoints": [{"ipAddress": "a"}, {"ipAddress": "a2"}, {"ipAddress": "b"}, {"ipAddress": "b2"}]})",
                                             "t");
  CHECK(node.state == "READY");
  CHECK(node.addresses == Strings{"a", "b"});
  const Description queued = parse_description(
      R"({"state": {"state": "FAILED"}, "tpu": {"nodeSpec": [{"multisliceParams": {"nodeCount": 2}}]}})",
      "q");
  CHECK(queued.state == "FAILED");
  CHECK(queued.nodes == Strings{"q-0", "q-1"});
  CHECK_THROWS_WITH(parse_description("[]", "t"), Has("cannot read"));
}

TEST_CASE("only gcloud's own error line is classified") {
  CHECK(classify_failure("ERROR: (gcloud.compute.tpus.tpu-vm.ssh) NOT_FOUND: Resource") ==
        GcloudFailure::not_found);
  CHECK(classify_failure("my script: NOT_FOUND") == GcloudFailure::other);
  CHECK(is_chatter(".....done."));
  CHECK_FALSE(is_chatter(".....failed."));
  CHECK_FALSE(is_chatter("WARNING: The TPU VM is in state CREATING"));
}

TEST_CASE("connections are keyed by all that picks the pod or the login") {
  const Sandbox box;
  std::set<std::string> keys;
  const auto is_new = [&](Strings argv) {
    argv.insert(argv.begin(), {"--tpu_name", "t"});
    return keys.insert(pod_key(address_from(argv))).second;
  };
  for (const char* flags : {"", "--tpu_name u@t", "--tpu_zone z", "--project p", "--internal_ip",
                            "--tunnel_through_iap", "--ssh_key_file k", "--ssh_flag -A"}) {
    CHECK(is_new(words(flags)));
  }
  CHECK_FALSE(is_new({"--worker", "1", "--command", "ls"}));
  setenv("CLOUDSDK_CONFIG", (box.path / "gcloud").c_str(), 1);
  CHECK(is_new({}));
  box.write("gcloud/configurations/config_default", "[core]\naccount = a");
  CHECK(is_new({}));
  box.write("gcloud/configurations/config_work", "[core]\naccount = b");
  box.write("gcloud/active_config", "work\n");
  CHECK(is_new({}));
  unsetenv("CLOUDSDK_CONFIG");
}

TEST_CASE("gcloud's defaults are read as gcloud reads them") {
  const Sandbox box;
  const auto read = [] {
    const GcloudDefaults found = read_gcloud_defaults();
    return found.project + "|" + found.zone + "|" + found.account;
  };
  const std::string folder = "home/.config/gcloud/";
  for (const char* text :
       {"[core]\naccount = a@b\nproject = x.com:p\n\n[compute]\nzone = z\n",
        "\xEF\xBB\xBF[compute]\r\nZone: z \r\n\r\n[core]\r\nproject=x.com:p\r\naccount = a@b",
        "[core]\nproject : x.com:p\n# project = no\n; zone = no\naccount=a@b\n[compute]\nzone=z\n"
        "[billing]\nproject = no\n"}) {
    box.write(folder + "configurations/config_default", text);
    CHECK(read() == "x.com:p|z|a@b");
  }
  box.write(folder + "configurations/config_work", "[core]\nproject = w");
  box.write(folder + "active_config", "work");
  CHECK(read() == "w||");
  setenv("CLOUDSDK_ACTIVE_CONFIG_NAME", "default", 1);
  setenv("CLOUDSDK_COMPUTE_ZONE", "", 1);
  CHECK(read() == "x.com:p||a@b");
  unsetenv("CLOUDSDK_COMPUTE_ZONE");

  const std::string path = environment_value("PATH");
  box.write("sdk/bin/gcloud", "");
  box.write("sdk/properties", "[core]\nproject = installed");
  fs::permissions("sdk/bin/gcloud", fs::perms::owner_all);
  fs::create_symlink(box.path / "sdk/bin/gcloud", "home/gcloud");
  setenv("PATH", (box.path / "home").c_str(), 1);
  CHECK(read() == "x.com:p|z|a@b");
  setenv("CLOUDSDK_ACTIVE_CONFIG_NAME", "NONE", 1);
  CHECK(read() == "installed||");
  unsetenv("CLOUDSDK_ACTIVE_CONFIG_NAME");
  setenv("PATH", path.c_str(), 1);
}

TEST_CASE("a pinned process shares its connections, and does not follow gcloud elsewhere") {
  const Sandbox box;
  const std::string file = "home/.config/gcloud/configurations/config_default";
  const auto key = [](const std::string& flags) {
    return pod_key(address_from(words("--tpu_name t " + flags)));
  };
  box.write(file, "[core]\naccount = a\nproject = p\n[compute]\nzone = z");
  const std::string plain = key("");
  CHECK(key("--project p --tpu_zone z --use_alpha") == plain);
  CHECK(key("--ssh_key_file k") == key("--ssh_key_file " + (box.path / "k").string()));

  pin_gcloud(read_gcloud_defaults());
  box.write(file, "[core]\naccount = b\nproject = q\n[auth]\nimpersonate_service_account = robot");
  box.write("home/.config/gcloud/active_config", "other");
  CHECK(key("") == plain);
  auto variables = gcloud_variables();
  unpin_gcloud();
  CHECK(Strings{variables["CLOUDSDK_CORE_ACCOUNT"], variables["CLOUDSDK_CORE_PROJECT"],
                variables["CLOUDSDK_COMPUTE_ZONE"], variables["CLOUDSDK_ACTIVE_CONFIG_NAME"],
                variables.at("CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT")} ==
        Strings{"a", "p", "z", "default", ""});
  CHECK(key("") != plain);
}

TEST_CASE("a brief look still waits for a new key and for a proxy") {
  using namespace std::chrono_literals;
  const Sandbox box;
  const std::string name = "t-" + random_hex(8);
  Pod pod{.routes = {{.socket = target_prefix(name) + "0"}}, .access = {.managed = true}};
  CHECK(short_connect_timeout(pod, 5s) == 5s);
  note_new_key(name);
  CHECK(short_connect_timeout(pod, 5s) > 20s);
  close_connections(target_prefix(name));
  pod.routes[0].options = {"-o", "ProxyCommand gcloud compute start-iap-tunnel"};
  CHECK(short_connect_timeout(pod, 5s) == 20s);
}

TEST_CASE("hosts") {
  const Sandbox box;
  const auto routes_for = [](const std::string& hosts) {
    Problems problems;
    Strings routes;
    for (const Host& host : read_hosts({hosts}, "", problems)) {
      routes.push_back((host.port.empty() ? "|" : "-p " + host.port + "|") +
                       (host.user.empty() ? "" : host.user + "@") + host.name);
    }
    problems.throw_if_any();
    return routes;
  };
  CHECK(routes_for("a,me@b:2222,::1,[::2]:23") == Strings{"|a", "-p 2222|me@b", "|::1", "-p 23|::2"});
  box.write("list", "\xEF\xBB\xBF# fleet\r\na  # first\r\n\r\nb");
  CHECK(routes_for("@list") == Strings{"|a", "|b"});
  CHECK(routes_for("n[08-10,12],m[1:2]x") == Strings{"|n08", "|n09", "|n10", "|n12", "|m1x", "|m2x"});
  box.write("mpi", "a slots=4 max_slots=8\nb slots=4 port=23\n");
  CHECK(routes_for("@mpi") == Strings{"|a", "-p 23|b"});
  box.write("ini",
            "; ours\n[gpu]\na ansible_host=10.0.0.1 "
            "ansible_user=me\nb\n[big]\nb\n[all:children]\ngpu\n[all:vars]\nx=1\n");
  CHECK(routes_for("@ini") == Strings{"|me@10.0.0.1", "|b"});
  box.write("ini", "[gpu]\na\n[gpu:vars]\nansible_user = me\n");
  CHECK_THROWS_WITH(routes_for("@ini"), Has("ini:4: ansible_user"));
  box.write("yaml", "all:\n  hosts:\n");
  CHECK_THROWS_WITH(routes_for("@yaml"), Has("yaml:1: this looks like YAML"));
  for (const char* bad : {"n[2-1]", "n[1-99999999999]", "n[1-999][1-999]", "-oProxyCommand=x", "u@-x", "a:0",
                          "a:x", "a;b", "a,a", ","})
    CHECK_THROWS_AS(routes_for(bad), BadInput);
}

TEST_CASE("ssh's complaints come with a remedy") {
  CHECK_THAT(diagnose("ssh: connect to host 10.0.0.1 port 22: Connection timed out", {},
                      {.if_unreachable = "tunnel"})
                 .remedy,
             Has("tunnel"));
  const Trouble changed =
      diagnose("WARNING: REMOTE HOST IDENTIFICATION HAS CHANGED!", {{}, {"-p", "23"}, "me@a"}, {});
  CHECK(changed.kind == Trouble::Kind::lasting);
  CHECK_THAT(changed.remedy, Has("ssh-keygen -R '[a]:23'"));
  CHECK(diagnose("me@a: Permission denied (keyboard-interactive).", {}, {}).kind == Trouble::Kind::lasting);
  CHECK(diagnose("me@a: Permission denied (publickey,keyboard-interactive).", {}, {}).kind ==
        Trouble::Kind::refusal);
  CHECK(diagnose("Your account has expired\nme@a: Permission denied (publickey).", {}, {}).cause ==
        "the login was refused (publickey): Your account has expired");
  CHECK(diagnose("System is booting up.\nConnection closed by 10.0.0.1 port 22", {}, {}).cause ==
        "it closed the connection: System is booting up.");
  const Trouble tunnel = diagnose(
      "ERROR: (gcloud.compute.start-iap-tunnel) Reauthentication failed.\nPlease run:\n"
      "to select an account.\nConnection closed by UNKNOWN port 65535",
      {}, {});
  CHECK_THAT(tunnel.cause, Has("Reauthentication failed"));
  CHECK(diagnose("debug1: x\nsomething new\ndebug1: y\n", {}, {}).cause == "something new");
}

}  // namespace tpu
