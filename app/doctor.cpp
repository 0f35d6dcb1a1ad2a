#include <fmt/format.h>

#include "base/grouping.h"
#include "exit_status.h"
#include "job/fleet.h"
#include "protocol/requests.h"
#include "report/worker_facts.h"
#include "ssh/locked_key.h"
#include "transfer/rsync.h"
#include "verbs.h"

namespace tpu {
namespace {

/// Prints a line a check, and keeps the exit status of the first that failed.
class Checkup {
 public:
  explicit Checkup(Context& context) : context_(context) {}

  int status() const { return status_; }

  /// `test` gives what it found, or throws what is wrong together with the fix.
  bool check(std::string_view subject, const std::function<std::string()>& test) {
    try {
      pass(subject, test());
      return true;
    } catch (const PodGone& error) {
      fail(subject, {error.what()}, kGone);
    } catch (const std::runtime_error& error) {
      fail(subject, {error.what()}, kNotReached);
    }
    return false;
  }

  void check_workers(Fleet& fleet) {
    const Route& first = fleet.pod().routes[static_cast<size_t>(fleet.chosen().front().rank)];
    if (first.problem.empty()) check_key(first);
    const PodResult result = fleet.collect(errand_request("facts.sh", "print_facts"));
    Grouping<std::pair<std::string, std::string>> troubles;
    for (const Result& worker : result.workers) {
      if (worker.status() != Status::ok)
        troubles.add({worker.trouble.cause, worker.trouble.remedy}, worker.id);
    }
    for (const auto& [trouble, ids] : troubles.groups()) {
      fail("connection",
           {label_of(ids) + " " + trouble.first,
            trouble.second.empty() ? "try: tpu-config shell --verbose" : trouble.second},
           kNotReached);
    }
    const std::vector<Result> reached = result.successes();
    if (reached.empty()) return;
    pass("connection", label_of(ids_of(reached)));
    const FactReport report = compare_workers(reached);
    context_.console.write(kOut, "\n" + report.table + (report.problems.empty() ? "" : "\n"));
    for (const Trouble& problem : report.problems) fail("workers", problem, kFailed);
  }

 private:
  void check_key(const Route& route) {
    bool answered = false;
    bool late = false;
    const LockedKeySearch search(context_.loop, route, [&](const std::optional<Trouble>& locked) {
      answered = true;
      if (locked) return fail("key and agent", *locked, kNotReached);
      pass("key and agent", "no passphrase stands in the way");
    });
    const Loop::Pending deadline = context_.loop.after(std::chrono::seconds(10), [&] { late = true; });
    context_.loop.run_until([&] { return answered || late; });
    if (answered) return;
    fail("key and agent", {"ssh or its agent does not answer", "restart the agent, or unset SSH_AUTH_SOCK"},
         kNotReached);
  }

  void pass(std::string_view subject, const std::string& text) {
    print(Colour::green, "ok     ", subject, text);
  }

  void fail(std::string_view subject, const Trouble& trouble, int status) {
    print(Colour::red, "PROBLEM", subject, trouble.cause);
    if (!trouble.remedy.empty()) context_.console.write(kOut, "         fix: " + trouble.remedy + "\n");
    if (status_ == kSuccess) status_ = status;
  }

  void print(Colour colour, const std::string& verdict, std::string_view subject, const std::string& text) {
    context_.console.write(
        kOut, fmt::format("{}  {}: {}\n", context_.console.paint(kOut, colour, verdict), subject, text));
  }

  Context& context_;
  int status_ = kSuccess;
};

}  // namespace

int doctor_verb(Context& context) {
  if (!context.begin("doctor")) return kSuccess;
  Checkup checkup(context);
  const bool has_ssh = checkup.check("ssh", [] {
    if (const auto ssh = find_program("ssh")) return ssh->string();
    throw std::runtime_error("it is not on PATH; install OpenSSH's client");
  });
  checkup.check("rsync", [] { return require_rsync().string(); });
  if (!has_ssh) return checkup.status();
  for (const Provider::Check& check : context.site().provider.checks()) {
    if (!checkup.check(check.subject, check.test)) return checkup.status();
  }
  Fleet fleet(context.site());
  checkup.check_workers(fleet);
  return checkup.status();
}

}  // namespace tpu
