#include <fmt/format.h>

#include "base/grouping.h"
#include "exit_status.h"
#include "job/fleet.h"
#include "protocol/requests.h"
#include "report/json_events.h"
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

  void note(std::string_view subject, const Trouble& remark) {
    print("note", Colour::yellow, subject, remark);
  }

  void check_workers(Fleet& fleet) {
    const Route& first = fleet.pod().routes[static_cast<size_t>(fleet.chosen().front().rank)];
    if (first.problem.empty()) check_key(first);
    const PodResult result = fleet.collect(errand_request(worker_code({"facts.sh"}, "print_facts")));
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
    const bool is_all = report.problems.empty() && report.notes.empty();
    if (!context_.wants_json()) context_.console.write(kOut, "\n" + report.table + (is_all ? "" : "\n"));
    for (const Trouble& remark : report.notes) note("workers", remark);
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
    print("ok", Colour::green, subject, {text});
  }

  void fail(std::string_view subject, const Trouble& trouble, int status) {
    print("problem", Colour::red, subject, trouble);
    if (status_ == kSuccess) status_ = status;
  }

  void print(const std::string& verdict, Colour colour, std::string_view subject, const Trouble& finding) {
    Console& console = context_.console;
    if (context_.wants_json()) return console.write(kOut, check_event(subject, verdict, finding));
    const std::string shown = verdict == "problem" ? "PROBLEM" : fmt::format("{:7}", verdict);
    console.write(kOut,
                  fmt::format("{}  {}: {}\n", console.paint(kOut, colour, shown), subject, finding.cause));
    if (!finding.remedy.empty()) console.write(kOut, "         fix: " + finding.remedy + "\n");
  }

  Context& context_;
  int status_ = kSuccess;
};

}  // namespace

int doctor_verb(Context& context, const DoctorRequest& request) {
  if (!context.begin("doctor")) return kSuccess;
  Checkup checkup(context);
  const bool has_ssh = checkup.check("ssh", [] {
    if (const auto ssh = find_program("ssh")) return ssh->string();
    throw std::runtime_error("it is not on PATH; install OpenSSH's client");
  });
  if (find_program("rsync") || request.needs_rsync) {
    checkup.check("rsync", [] { return require_rsync().string(); });
  } else {
    checkup.note("rsync", {"it is not on PATH, and uploads and fetch need it", "install rsync"});
  }
  if (!has_ssh) return checkup.status();
  for (const Provider::Check& check : context.site().provider.checks()) {
    if (!checkup.check(check.subject, check.test)) return checkup.status();
  }
  Fleet fleet(context.site());
  checkup.check_workers(fleet);
  return checkup.status();
}

}  // namespace tpu
