#include "pods/gcloud_login.h"

#include <fcntl.h>

#include "base/digest.h"
#include "gcloud/argv.h"
#include "gcloud/client.h"
#include "gcloud/defaults.h"
#include "gcloud/route_record.h"
#include "ssh/flags.h"
#include "ssh/runtime_folder.h"

namespace tpu {
namespace {

std::string advice_if_unreachable(const ConnectionSpec& connection) {
  if (connection.tunnel_through_iap) return "check that its firewall admits 35.235.240.0/20 to port 22";
  if (connection.internal_ip)
    return "--internal_ip works only from inside its network; from outside, use --tunnel_through_iap";
  return "if there is no route to its public address, add --tunnel_through_iap, or --internal_ip from inside "
         "its network";
}

}  // namespace

Command with_recording_ssh(const Strings& argv) {
  Command command = Gcloud::command(argv);
  const fs::path folder = scratch_folder() / random_hex(8);
  fs::create_directory(folder);
  fs::create_symlink(own_program(), folder / "ssh");
  command.env["PATH"] = folder.string() + ":" + environment_value("PATH");
  command.env[kRouteFolder] = folder.string();
  return command;
}

bool pause_to_ask_again(Gcloud& gcloud, Backoff& pauses, Time deadline, const std::string& cause) {
  const Duration pause = pauses.next();
  if (Clock::now() + pause > deadline) return false;
  gcloud.narrator().on_notice((cause.empty() ? "" : cause + "; ") + "asking gcloud again in " +
                              format_duration(pause));
  gcloud.loop().sleep(pause);
  return true;
}

Descriptor await_right_to_make_key(Loop& loop, const ConnectionSpec& connection) {
  const std::string& named = connection.ssh_key_file;
  const std::string key = named.empty() ? (home_folder() / ".ssh/google_compute_engine").string() : named;
  Descriptor lock = open_file(runtime_folder(), O_RDONLY);
  while (!try_lock(lock)) loop.sleep(Duration(20));
  return is_present(key) && is_present(key + ".pub") ? Descriptor() : std::move(lock);
}

std::string login_key(const std::string& name, const TargetSpec& target, const ConnectionSpec& connection) {
  const GcloudDefaults defaults = read_gcloud_defaults();
  const std::string& zone = target.tpu_zone.empty() ? defaults.zone : target.tpu_zone;
  Strings parts = {target.tpu_name, target.queued_resource, target.instance_group,
                   target.project.empty() ? defaults.project : target.project,
                   target.region.empty() ? zone : target.region};
  ConnectionSpec spelled_alike = connection;
  if (std::error_code ignored; !connection.ssh_key_file.empty())
    spelled_alike.ssh_key_file = fs::absolute(connection.ssh_key_file, ignored).lexically_normal().string();
  append(parts, connection_flags(spelled_alike));
  append(parts, gcloud_identity());
  append(parts, {ssh_config_text(ssh_flag_words(connection)), home_folder().string(),
                 environment_value("USER"), environment_value("LOGNAME")});
  return target_prefix(name) + digest(parts).substr(0, 16);
}

std::string socket_stem(const Route& route, const std::string& key) {
  Strings login = route.options;
  // These change from one gcloud to the next, and the master is no less ours for that.
  std::erase_if(login, [](const std::string& option) {
    return option.starts_with("StrictHostKeyChecking=") || option.starts_with(kCertificateOption);
  });
  append(login, {route.destination, key});
  return key.substr(0, key.find('-') + 1) + digest(login).substr(0, 16);
}

Access gcloud_access(const ConnectionSpec& connection) {
  return {.managed = true,
          .if_unreachable = advice_if_unreachable(connection),
          .if_refused = "a new key can take a minute to arrive; else check USER@ and your OS Login role"};
}

}  // namespace tpu
