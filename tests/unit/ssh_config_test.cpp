#include "pods/ssh_config.h"

#include "support.h"

namespace tpu {
namespace {

/// What ssh itself makes of these arguments.
Strings ssh_settings(Strings argv) {
  Loop loop;
  argv.insert(argv.begin(), {"ssh", "-G"});
  const Captured answer = capture(loop, {argv});
  REQUIRE(answer.status == 0);
  Strings lines = words(answer.out, "\n");
  std::erase_if(lines, [](const std::string& line) { return line.starts_with("host "); });
  return lines;
}

}  // namespace

TEST_CASE("ssh reads a Host block as it would read the route") {
  const Sandbox box;
  const std::string key = "my \"key\" #1";
  box.write(key, "");
  Strings options = {"-i", (box.path / key).string(), "-o",
                     "ProxyCommand /a\\ b/python gcloud.py start-iap-tunnel 'vm' '%p' --project=p"};
  append(
      options,
      words("-o IdentitiesOnly=yes -o HostKeyAlias=tpu.7-0-a/b+c -AC -p2222 -oServerAliveInterval=9 "
            "-o ServerAliveInterval=1 -L 80:localhost:81 -L [::1]:82:[::2]:83 -R 84:/run/x -D 85 -l boss"));
  box.write("config", ssh_config({.routes = {{{}, options, "me@10.0.0.1"}}}, "t"));
  append(options, {"-F", "/dev/null", "me@10.0.0.1"});
  CHECK(ssh_settings({"-F", "config", "t"}) == ssh_settings(options));
  CHECK(ssh_settings({"-F", "config", "t-w0"}) == ssh_settings(options));
}

TEST_CASE("Host blocks go by rank, check host keys, and drop nothing in silence") {
  const Strings options = words("-T -o StrictHostKeyChecking=no");
  const Pod pod{
      .routes = {{{0, 0, 0}, options, "me@a"}, {{1, 0, 1}, {}, "", "", "t-1 is\ngone"}, {{2, 0, 2}, {}, "c"}},
      .access = {.managed = true}};
  CHECK(ssh_config(pod, "t") ==
        "Host t t-w0\n  StrictHostKeyChecking accept-new\n  User me\n  HostName a\n\n"
        "# t-w1: t-1 is gone\n\nHost t-w2\n  HostName c\n");
  for (const char* bad : {"-W", "stray", "-oA=b\nHost *", "-o CertificateFile=/gone"})
    CHECK_THROWS_AS(ssh_config({.routes = {{{}, {bad}, "a"}}}, "t"), std::runtime_error);
}

TEST_CASE("a Host block for an alias leads where the alias does") {
  const Sandbox box;
  box.write("theirs",
            "Host gpu\n HostName 10.0.0.9\n User me\n Port 23\n IdentityFile \"/a b\"\n ProxyJump gate\n");
  Loop loop;
  box.write("config",
            ssh_config(with_user_ssh_config(loop, {.routes = {{{}, {"-F", "theirs"}, "gpu"}}}), "t"));
  const Strings settings = ssh_settings({"-F", "config", "t"});
  for (const char* line : {"hostname 10.0.0.9", "user me", "port 23", "identityfile /a b", "proxyjump gate"})
    CHECK(std::ranges::count(settings, line) == 1);
}

}  // namespace tpu
