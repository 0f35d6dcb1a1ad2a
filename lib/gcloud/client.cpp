#include "gcloud/client.h"

#include "base/errors.h"
#include "gcloud/defaults.h"
#include "gcloud/messages.h"
#include "process/batch.h"

namespace tpu {
namespace {

bool means_gone(GcloudFailure failure) {
  return failure == GcloudFailure::not_found || failure == GcloudFailure::unusable;
}

}  // namespace

fs::path require_gcloud() {
  if (const auto path = find_program("gcloud")) return *path;
  throw BadInput(
      "gcloud is not on PATH; install it from https://cloud.google.com/sdk/docs/install and run "
      "gcloud auth login, or name the machines with --hosts");
}

Command Gcloud::command(const Strings& argv) {
  require_gcloud();
  return {.argv = argv, .env = gcloud_variables(), .ends_with_us = true};
}

void Gcloud::relay(std::string_view messages) const {
  for (const std::string& line : words(messages, "\n")) {
    if (is_chatter(line) || (expects_tpu_gone_ && means_gone(classify_failure(line)))) {
      narrator_.on_detail(line);
    } else {
      narrator_.on_notice(line);
    }
  }
}

Loop::Pending Gcloud::start(std::vector<Command> commands, bool quiet, Done done) {
  constexpr size_t kAtOnce = 8;  // Each is a Python process of some 100 MiB.
  const auto unfinished_lines = std::make_shared<Strings>(commands.size());
  return start_batch(
      loop_, std::move(commands), kAtOnce,
      [this, unfinished_lines, done = std::move(done)](std::vector<Captured> results) {
        for (const std::string& line : *unfinished_lines) relay(line);
        done(std::move(results));
      },
      [this, unfinished_lines, quiet](size_t index, Channel channel, std::string_view bytes) {
        if (channel == kOut || quiet) return;
        std::string& pending = (*unfinished_lines)[index];
        const size_t whole = pending.append(bytes).rfind('\n') + 1;
        relay(pending.substr(0, whole));
        pending.erase(0, whole);
      });
}

std::vector<Captured> Gcloud::run(std::vector<Command> commands, bool quiet) {
  std::optional<std::vector<Captured>> results;
  const Loop::Pending running =
      start(std::move(commands), quiet, [&](std::vector<Captured> all) { results = std::move(all); });
  loop_.run_until([&] { return results.has_value(); });
  return *results;
}

std::string Gcloud::default_project() {
  std::string project = ask_gcloud_defaults(*this).project;
  if (project.empty())
    throw std::runtime_error("none is set; add --project, or run: gcloud config set project NAME");
  return project;
}

void throw_gcloud_failure(std::string_view messages, const std::string& name) {
  const GcloudFailure failure = classify_failure(messages);
  if (means_gone(failure)) throw PodGone(explain_failure(failure, name));
  throw std::runtime_error(explain_failure(failure, name));
}

}  // namespace tpu
