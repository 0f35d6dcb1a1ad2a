#include "protocol/requests.h"

#include <fmt/format.h>

#include <array>
#include <ctime>

#include "base/digest.h"
#include "base/embedded.h"
#include "base/shell.h"
#include "protocol/greeting.h"
#include "protocol/records.h"

namespace tpu {
namespace {

/// The files without their comment lines, which every worker would have to receive and skip.
std::string sources(std::initializer_list<std::string_view> files) {
  std::string text;
  for (const std::string_view file : files) {
    for (const std::string& line :
         split(embedded_files().at(fmt::format("lib/protocol/worker/{}", file)), '\n')) {
      const std::string_view code = trim(line);
      if (!code.empty() && !code.starts_with('#')) text.append(code) += '\n';
    }
  }
  return text;
}

std::string flag(bool on) {
  return on ? "1" : "";
}

std::string header_of(const StartFields& fields) {
  const auto now = std::chrono::duration_cast<Duration>(std::chrono::system_clock::now().time_since_epoch());
  return fmt::format("format {}\nmark {}\nstarted {}\nranks {}\nname {}\ntitle {}\n", kRecordFormat,
                     fields.token, now.count(), fields.ranks, fields.name, fields.title);
}

}  // namespace

std::string assignments(const Variables& variables) {
  std::string text;
  for (const auto& [name, value] : variables) text += fmt::format("{}={}\n", name, quote(value));
  return text;
}

std::string seal(const Envelope& envelope, const std::string& request) {
  return with_length(assignments({
                         {"token", envelope.token},
                         {"slice", std::to_string(envelope.worker.slice)},
                         {"worker", std::to_string(envelope.worker.worker)},
                         {"rank", std::to_string(envelope.worker.rank)},
                         {"is_new", flag(envelope.is_new)},
                         {"may_start", flag(envelope.may_start)},
                         {"from_out", std::to_string(envelope.from_out)},
                         {"from_err", std::to_string(envelope.from_err)},
                         {"tail_lines", envelope.tail ? std::to_string(*envelope.tail) : ""},
                         {"stop", envelope.stop},
                         {"grace_ms", std::to_string(envelope.grace.count())},
                     }) +
                     request);
}

std::string errand_request(std::string_view file, const std::string& calls, const Variables& fields) {
  return fmt::format("{}{}errand() {{\n{}\n}}\nanswer errand\n", assignments(fields),
                     sources({"record.sh", file}), calls);
}

std::string list_request() {
  return sources({"prune.sh"}) + errand_request("list.sh", "list_runs");
}

std::string ping_request() {
  return sources({"record.sh"}) + "answer true\n";
}

std::string new_run_id() {
  const std::time_t now = std::time(nullptr);
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%Y%m%d-%H%M%S-", std::gmtime(&now));
  return stamp.data() + random_hex(6);
}

std::string start_request(const StartFields& fields) {
  std::string given;
  for (const auto& [name, value] : fields.environment) given += fmt::format(" {}={}", name, quote(value));
  return assignments({
             {"run", fields.run},
             {"script", fields.script},
             {"header", header_of(fields)},
             {"environment", fmt::format("TPU_CONFIG_SIZE={} PYTHONUNBUFFERED=1{}", fields.pod_size, given)},
             // Quick commands are pruned among themselves, so that they never push out a job's log.
             {"pool", fields.detach || !fields.name.empty() ? "kept" : "quick"},
             {"host_file", fields.host_file},
             {"uploaded", join(fields.manifests, " ")},
             {"name", fields.name},
             {"detach", flag(fields.detach)},
             {"fail_fast", flag(fields.fail_fast)},
             {"sudo", flag(fields.sudo)},
             {"once", fields.once ? fmt::format("{},{},{}", flag(fields.sudo), *fields.once, given) : ""},
             {"timeout",
              fields.timeout > Duration::zero() ? fmt::format("{:.3f}", to_seconds(fields.timeout)) : ""},
             {"leftovers", ""},
         }) +
         sources({"record.sh", "stop.sh", "follow.sh", "prune.sh", "supervise.sh", "start.sh"}) + "start\n";
}

std::string follow_request(const std::string& run, bool leftovers) {
  return assignments({{"run", run}, {"leftovers", flag(leftovers)}}) +
         sources({"record.sh", "stop.sh", "follow.sh"}) + "follow_any_rank\n";
}

}  // namespace tpu
