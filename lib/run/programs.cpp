#include "run/programs.h"

#include <fmt/format.h>

#include <array>
#include <ctime>

#include "base/digest.h"
#include "base/embedded.h"
#include "base/shell.h"
#include "run/records.h"

namespace tpu {
namespace {

/// The files without their comment lines, which every worker would have to receive and skip.
std::string sources(std::initializer_list<std::string_view> files) {
  std::string text;
  for (const std::string_view file : files) {
    for (const std::string& line : split(embedded_files().at(fmt::format("lib/run/worker/{}", file)), '\n')) {
      const std::string_view code = trim(line);
      if (!code.empty() && !code.starts_with('#')) text.append(code) += '\n';
    }
  }
  return text;
}

std::string flag(bool on) {
  return on ? "1" : "";
}

Task task_of(const Settings& settings, Task::Kind kind, std::string token, std::string program) {
  return {.kind = kind,
          .token = std::move(token),
          .program = std::move(program),
          .connect_timeout = settings.connect_timeout,
          .grace = settings.grace};
}

std::string header_of(const Settings& settings, const Launch& launch, const std::string& token) {
  const auto now = std::chrono::duration_cast<Duration>(std::chrono::system_clock::now().time_since_epoch());
  return fmt::format("format {}\nmark {}\nstarted {}\nranks {}\nname {}\ntitle {}\n", kRecordFormat, token,
                     now.count(), launch.ranks, settings.name, launch.title);
}

Task follower(const Settings& settings, const std::string& run, const std::string& token, bool leftovers) {
  return task_of(settings, Task::Kind::follow, token,
                 assignments({{"run", run}, {"leftovers", flag(leftovers)}}) +
                     sources({"record.sh", "stop.sh", "follow.sh"}) + "follow_any_rank\n");
}

}  // namespace

std::string assignments(const Variables& variables) {
  std::string text;
  for (const auto& [name, value] : variables) text += fmt::format("{}={}\n", name, quote(value));
  return text;
}

std::string errand_program(std::string_view file, const std::string& calls, const std::string& variables) {
  return fmt::format("{}{}errand() {{\n{}\n}}\nanswer errand\n", variables, sources({"record.sh", file}),
                     calls);
}

std::string list_program() {
  return sources({"prune.sh"}) + errand_program("list.sh", "list_runs");
}

std::string ping_program() {
  return sources({"record.sh"}) + "answer true\n";
}

Task errand_task(const Settings& settings, const std::string& program) {
  return task_of(settings, Task::Kind::errand, random_hex(24), program);
}

std::string new_run_id() {
  const std::time_t now = std::time(nullptr);
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%Y%m%d-%H%M%S-", std::gmtime(&now));
  return stamp.data() + random_hex(6);
}

Task start_task(const Settings& settings, const Launch& launch) {
  const std::string token = random_hex(24);
  std::string given;
  for (const auto& [name, value] : launch.environment) given += fmt::format(" {}={}", name, quote(value));
  const bool kept = settings.detach || !settings.name.empty();
  std::string program = assignments({
      {"run", launch.run},
      {"script", launch.script},
      {"header", header_of(settings, launch, token)},
      {"environment", fmt::format("TPU_CONFIG_SIZE={} PYTHONUNBUFFERED=1{}", launch.pod_size, given)},
      // Quick commands are pruned among themselves, so that they never push out a job's log.
      {"pool", kept ? "kept" : "quick"},
      {"host_file", launch.host_file},
      {"name", settings.name},
      {"detach", flag(settings.detach)},
      {"fail_fast", flag(settings.fail_fast)},
      {"sudo", flag(settings.sudo)},
      {"once",
       settings.once ? fmt::format("{},{},{}", flag(settings.sudo), launch.uploads_digest, given) : ""},
      {"timeout",
       settings.timeout > Duration::zero() ? fmt::format("{:.3f}", to_seconds(settings.timeout)) : ""},
      {"leftovers", ""},
  });
  program +=
      sources({"record.sh", "stop.sh", "follow.sh", "prune.sh", "supervise.sh", "start.sh"}) + "start\n";
  Task task = task_of(settings, Task::Kind::start, token, program);
  task.timeout = settings.timeout;
  return task;
}

Task follow_task(const Settings& settings, const std::string& run, const std::string& token) {
  Task task = follower(settings, run, token, /*leftovers=*/false);
  task.tail = settings.tail;
  return task;
}

Task stop_task(const Settings& settings, const std::string& run, const std::string& token) {
  Task task = follower(settings, run, token, /*leftovers=*/true);
  task.tail = 0;
  task.stop_at_once = true;
  return task;
}

}  // namespace tpu
