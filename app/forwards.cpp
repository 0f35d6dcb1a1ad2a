#include "forwards.h"

#include <fmt/format.h>

#include "config/values.h"
#include "process/capture.h"

namespace tpu {

Forwards::~Forwards() {
  for (const std::string& spec : open_) order("cancel", spec);
}

void Forwards::open(Context& context, const Strings& ports) {
  for (const std::string& text : ports) {
    const Forward forward = parse_forward(text);
    const std::string spec =
        fmt::format("127.0.0.1:{}:localhost:{}", forward.local_port, forward.worker_port);
    // The master would accept a forward that it has already, and we would later cancel another shell's.
    if (is_port_taken(forward.local_port) || !order("forward", spec)) {
      throw BadInput(fmt::format("--forward: port {} is in use here; choose another with --forward LOCAL:{}",
                                 forward.local_port, forward.worker_port));
    }
    open_.push_back(spec);
    context.console.say(fmt::format("localhost:{} leads to port {} of {}", forward.local_port,
                                    forward.worker_port, label_of(fleet_.chosen())));
  }
}

bool Forwards::order(const std::string& what, const std::string& spec) const {
  Loop& loop = fleet_.site().loop;
  const Loop::Pending unhurried = loop.on_interrupt([] {});
  return capture(loop, {fleet_.transport().login_command(fleet_.chosen().front(), {"-O", what, "-L", spec})})
             .status == 0;
}

}  // namespace tpu
