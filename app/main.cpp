#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "config/load.h"
#include "config/show.h"
#include "config/unused.h"
#include "exit_status.h"
#include "gcloud/route_record.h"
#include "manual/manual.h"
#include "ssh/rsync_tunnel.h"
#include "verbs.h"

namespace tpu {
namespace {

int print(Context& context, const std::string& text) {
  context.console.write(kOut, text);
  return kSuccess;
}

int dispatch(const CommandLine& line, Context& context) {
  const Settings& settings = context.settings;
  if (settings.help) return print(context, help_text(*line.verb));
  if (settings.version) return print(context, "tpu-config " TPU_CONFIG_VERSION "\n");
  if (settings.show_config) {
    context.problems.throw_if_any();
    return print(context, show_config(settings));
  }
  const std::map<std::string_view, int (*)(Context&)> actions = {
      {"", run_verb},
      {"runs", runs_verb},
      {"attach", attach_verb},
      {"logs", logs_verb},
      {"status", status_verb},
      {"stacks", stacks_verb},
      {"create", create_verb},
      {"delete", delete_verb},
      {"list", list_verb},
      {"submit", submit_verb},
      {"stop", stop_verb},
      {"fetch", fetch_verb},
      {"shell", shell_verb},
      {"doctor", doctor_verb},
      {"recipes", recipes_verb},
      {"generate", generate_verb},
      {"disconnect", disconnect_verb},
  };
  if (line.verb->bit == Verb::kSubmit) refuse_pod_flags(line, settings, context.problems);
  for (const std::string& warning : context.problems.empty() ? unused_flags(line, settings) : Strings())
    context.console.say("tpu-config: warning: " + warning);
  return actions.at(line.verb->name)(context);
}

int run_command_line(const Strings& arguments) {
  Problems problems;
  const CommandLine line = parse_command_line(arguments, problems);
  const Settings settings = load_settings(line, problems);
  const bool detaches = settings.detach || settings.detach_after > Duration::zero();
  const bool starts_keeper =
      line.verb->name.empty() && settings.needs_keeper() && !settings.debug && !settings.show_config;
  std::optional<Background> background;
  if (starts_keeper && detaches && problems.empty()) background = Background::fork_now();
  Context context(settings, problems);
  context.background = std::move(background);
  int status = context.attempt([&] { return dispatch(line, context); });
  context.flush();
  // A closed pipe or terminal is the reader's choice. Anything else has lost output that was wanted.
  if (const int error = context.writer.failure(); error != 0 && error != EPIPE && error != EIO) {
    context.console.say(std::string("tpu-config: cannot write to stdout: ") + std::strerror(error));
    if (status == kSuccess) status = kNotReached;
  }
  return status;
}

/// So that `ps` does not show a value given with --env for as long as the run lasts.
void hide_values(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    const std::string_view word = argv[i];
    const bool joined = word.starts_with("--env=");
    if (!joined && std::string_view(argv[i - 1]) != "--env") continue;
    const size_t equals = word.find('=', joined ? word.find('=') + 1 : 0);
    if (equals != std::string_view::npos) std::fill(argv[i] + equals + 1, argv[i] + word.size(), '*');
  }
}

/// Were one of them closed, a socket could take its number and get our output.
void occupy_standard_descriptors() {
  for (int fd = 0; fd < 3; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

}  // namespace
}  // namespace tpu

int main(int argc, char** argv) {
  using namespace tpu;
  occupy_standard_descriptors();
  const Strings arguments(argv + 1, argv + argc);
  hide_values(argc, argv);
  const fs::path name = fs::path(argv[0]).filename();
  return report_errors(
      [](std::string_view text, int /*status*/) {
        write_all(STDERR_FILENO, "tpu-config: " + std::string(text) + "\n");
      },
      [&] {
        // gcloud and rsync start this same binary through links of these names.
        if (name == "ssh" && !environment_value(kRouteFolder).empty()) return stand_in_for_ssh(arguments);
        std::signal(SIGPIPE, SIG_IGN);
        if (name == kTunnelName) return run_rsync_tunnel(arguments);
        remember_own_name(argv[0]);
        return run_command_line(arguments);
      });
}
