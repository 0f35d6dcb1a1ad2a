#include <fmt/format.h>

#include "config/values.h"
#include "fleet.h"
#include "run/programs.h"
#include "verbs.h"

namespace tpu {
namespace {

/// ssh on a master, with nothing that would let it connect afresh if the master has gone.
Command over_master(const fs::path& socket, const Route& route, const Strings& flags) {
  Strings argv = {
      "ssh", "-F", "/dev/null", "-S", socket.string(), "-o", "ControlMaster=no", "-o", "ProxyCommand=false"};
  append(argv, flags);
  append(argv, {"--", route.destination});
  return {argv};
}

/// A forward belongs to the master, which outlives us, so it must be taken down again.
class Forwards {
 public:
  Forwards(fs::path socket, const Route& route) : socket_(std::move(socket)), route_(route) {}
  ~Forwards() {
    for (const std::string& spec : open_) order("cancel", spec);
  }

  void add(const Forward& forward) {
    const std::string spec =
        fmt::format("127.0.0.1:{}:localhost:{}", forward.local_port, forward.worker_port);
    // The master would accept a forward that it has already, and we would later cancel another shell's.
    if (is_port_taken(forward.local_port) || !order("forward", spec)) {
      throw BadInput(fmt::format("--forward: port {} is in use here; choose another with --forward LOCAL:{}",
                                 forward.local_port, forward.worker_port));
    }
    open_.push_back(spec);
  }

 private:
  bool order(const std::string& what, const std::string& spec) const {
    Loop loop;
    const Loop::Pending unhurried = loop.on_interrupt([] {});
    return capture(loop, over_master(socket_, route_, {"-O", what, "-L", spec})).status == 0;
  }

  fs::path socket_;
  const Route& route_;
  Strings open_;
};

}  // namespace

int shell(Context& context, Problems& problems) {
  const Settings& settings = context.settings;
  return with_fleet_for("shell", context, problems, [&](Fleet& fleet) {
    if (fleet.chosen().size() > 1)
      throw BadInput("shell opens one worker; give --worker one number, and --node too");
    const Route& route = *fleet.chosen().front();
    const PodResult connected = fleet.ask({&route}, errand_task(settings, ping_program()));
    if (!connected.all_ok()) return fleet.conclude(connected);

    const fs::path socket = fleet.masters().socket_in_use(route);
    context.loop.catch_hang_up();
    Forwards forwards(socket, route);
    for (const std::string& text : settings.forward) {
      const Forward forward = parse_forward(text);
      forwards.add(forward);
      context.console.say(fmt::format("localhost:{} leads to port {} of {}", forward.local_port,
                                      forward.worker_port, label_of({route.id})));
    }
    context.flush();
    return run_in_foreground(context.loop,
                             over_master(socket, route, {"-A"}));  // -A counts only if the master has it too.
  });
}

}  // namespace tpu
