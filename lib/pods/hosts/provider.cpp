#include "pods/provider.h"
#include "base/digest.h"
#include "pods/hosts/host_list.h"
#include "pods/selection.h"
#include "process/batch.h"
#include "ssh/flags.h"
#include "ssh/runtime_folder.h"

namespace tpu {
namespace {

/// The machines of --hosts as a pod of one slice, reached under the user's own ssh config.
class HostsProvider : public Provider {
 public:
  explicit HostsProvider(const ProviderInputs& inputs)
      : loop_(inputs.loop),
        target_(inputs.target),
        hosts_(read_hosts(target_.hosts, inputs.origin("hosts"), inputs.problems)) {
    const ConnectionSpec& connection = inputs.connection;
    Strings options = ssh_flag_words(connection);
    const std::string config = digest({ssh_config_text(options)});
    if (!connection.ssh_key_file.empty())
      append(options, {"-i", fs::absolute(connection.ssh_key_file).string()});
    for (const Host& host : hosts_) {
      const int index = static_cast<int>(pod_.routes.size());
      Route route{{0, index, index}, options, host.user.empty() ? host.name : host.user + "@" + host.name};
      if (!host.port.empty()) route.options.insert(route.options.begin(), {"-p", host.port});
      route.socket = target_prefix(host.name) +
                     digest({config, route.destination, join(route.options, "\n")}).substr(0, 16);
      pod_.routes.push_back(route);
    }
    pod_.access = {.if_unreachable = "check that the host is up and that its ssh port can be reached",
                   .if_refused = "check the user name and --ssh_key_file"};
    if (inputs.problems.empty()) inputs.problems.attempt("", [&] { choose_workers(target_, pod_); });
  }

  std::string title() const override { return shorten(join(target_.hosts, ",")); }

  Strings connection_names() const override {
    Strings names;
    for (const Host& host : hosts_) names.push_back(host.name);
    return names;
  }

  std::vector<Strings> plain_commands(const std::string& script) const override {
    std::vector<Strings> commands;
    for (const WorkerId& id : choose_workers(target_, pod_)) {
      const Route& route = pod_.routes[static_cast<size_t>(id.rank)];
      Strings& argv = commands.emplace_back(Strings{"ssh"});
      append(argv, route.options);
      append(argv, {route.destination, "--", script});
    }
    return commands;
  }

  std::variant<Pod, RanWithoutUs> find(const std::optional<std::string>& /*plain_script*/) override {
    return pod_;
  }

  /// An alias of the user's ssh config means nothing on a worker, so ssh is asked what each stands for.
  void find_peers(Pod& pod) override {
    std::vector<Command> questions;
    for (const Route& route : pod.routes) {
      Strings argv = {"ssh", "-G"};
      append(argv, route.options);
      append(argv, {"--", route.destination});
      questions.push_back({argv});
    }
    constexpr size_t kAtOnce = 16;
    pod.peers = connection_names();
    auto peer = pod.peers.begin();
    for (const Captured& config : run_batch(loop_, questions, kAtOnce)) {
      for (const std::string& line : split(config.out, '\n')) {
        if (line.starts_with("hostname ")) *peer = cut(line, ' ').second;
      }
      ++peer;
    }
    const auto is_local = [](const std::string& name) {
      return name == "localhost" || name == "127.0.0.1" || name == "::1";
    };
    if (pod.peers.size() > 1 && std::ranges::any_of(pod.peers, is_local)) pod.peers.clear();
  }

 private:
  Loop& loop_;
  const TargetSpec& target_;
  std::vector<Host> hosts_;
  Pod pod_;
};

}  // namespace

std::unique_ptr<Provider> make_hosts_provider(const ProviderInputs& inputs) {
  return std::make_unique<HostsProvider>(inputs);
}

}  // namespace tpu
