#include <fmt/format.h>
#include <unistd.h>

#include "config/values.h"
#include "exit_status.h"
#include "job/environment.h"
#include "job/login.h"
#include "process/capture.h"
#include "verbs.h"

namespace tpu {
namespace {

/// A forward belongs to the master, which outlives us, so it must be taken down again.
class Forwards {
 public:
  Forwards(Fleet& fleet, const WorkerId& worker) : fleet_(fleet), worker_(worker) {}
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
    Loop& loop = fleet_.site().loop;
    const Loop::Pending unhurried = loop.on_interrupt([] {});
    return capture(loop, {fleet_.transport().login_command(worker_, {"-O", what, "-L", spec})}).status == 0;
  }

  Fleet& fleet_;
  WorkerId worker_;
  Strings open_;
};

}  // namespace

int shell_verb(Context& context, const ShellRequest& request) {
  if (!context.begin("shell")) return kSuccess;
  // A shell is also for finding out what is wrong, so a variable that is missing does not keep it shut.
  Problems missing;
  const LoginSpec spec{request.workdir, request.venv, resolve_environment(request, request.origin, missing)};
  for (const std::string& problem : missing.messages())
    context.console.say("tpu-config: warning: " + problem);
  Fleet fleet(context.site());
  const Login login = prepare_login(fleet, spec);
  if (!login.connected.all_ok()) return context.conclude(fleet.judge(login.connected));

  const WorkerId worker = fleet.chosen().front();
  context.loop.catch_hang_up();
  Forwards forwards(fleet, worker);
  for (const std::string& text : request.forward) {
    const Forward forward = parse_forward(text);
    forwards.add(forward);
    context.console.say(fmt::format("localhost:{} leads to port {} of {}", forward.local_port,
                                    forward.worker_port, label_of({worker})));
  }
  context.flush();
  // -A counts only if the master has it too.
  Strings argv = fleet.transport().login_command(worker, {"-A", isatty(STDIN_FILENO) != 0 ? "-t" : "-T"});
  argv.push_back(login.command);
  return run_in_foreground(context.loop, {argv});
}

}  // namespace tpu
