#include "gcloud/client.h"

#include <list>

#include "base/errors.h"
#include "gcloud/messages.h"

namespace tpu {

fs::path require_gcloud() {
  if (const auto path = find_program("gcloud")) return *path;
  throw BadInput(
      "gcloud is not on PATH; install it from https://cloud.google.com/sdk/docs/install and run "
      "gcloud auth login, or name the machines with --hosts");
}

Command Gcloud::command(const Strings& argv) {
  require_gcloud();
  // Its log files would keep the whole command, tokens and all.
  return {argv, {{"CLOUDSDK_CORE_DISABLE_FILE_LOGGING", "1"}}};
}

void Gcloud::relay(std::string_view messages) const {
  for (const std::string& line : words(messages, "\n")) {
    if (settings_.verbose || !is_chatter(line)) say_(line);
  }
}

std::vector<Captured> Gcloud::run(const std::vector<Command>& commands, bool quiet) {
  constexpr size_t kAtOnce = 8;  // Each is a Python process of some 100 MiB.
  std::vector<Captured> results(commands.size());
  Strings unfinished_lines(commands.size());
  std::list<Capture> running;
  size_t finished = 0;
  for (size_t i = 0; i < commands.size(); ++i) {
    loop_.run_until([&] { return i - finished < kAtOnce; });
    std::string& pending = unfinished_lines[i];
    const auto on_done = [&, i](Captured captured) {
      relay(unfinished_lines[i]);
      results[i] = std::move(captured);
      ++finished;
    };
    running.emplace_back(loop_, commands[i], on_done,
                         [this, &pending, quiet](Channel channel, std::string_view bytes) {
                           if (channel == kOut || quiet) return true;
                           const size_t whole = pending.append(bytes).rfind('\n') + 1;
                           relay(pending.substr(0, whole));
                           pending.erase(0, whole);
                           return true;
                         });
  }
  loop_.run_until([&] { return finished == commands.size(); });
  return results;
}

void throw_gcloud_failure(std::string_view messages, const std::string& name) {
  const GcloudFailure failure = classify_failure(messages);
  if (failure == GcloudFailure::not_found || failure == GcloudFailure::unusable) {
    throw PodGone(explain_failure(failure, name));
  }
  throw std::runtime_error(explain_failure(failure, name));
}

}  // namespace tpu
