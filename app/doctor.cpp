#include <fmt/format.h>

#include "base/grouping.h"
#include "exit_status.h"
#include "fleet.h"
#include "gcloud/describe.h"
#include "report/worker_facts.h"
#include "run/programs.h"
#include "ssh/locked_key.h"
#include "target.h"
#include "verbs.h"

namespace tpu {
namespace {

/// Prints a line a check, and keeps the exit status of the first that failed.
class Checkup {
 public:
  explicit Checkup(Context& context) : context_(context), settings_(context.settings) {}

  int status() const { return status_; }

  /// `test` gives what it found, or throws what is wrong together with the fix.
  bool check(std::string_view subject, const std::function<std::string()>& test) {
    try {
      print(Colour::green, "ok     ", subject, test());
      return true;
    } catch (const PodGone& error) {
      fail(subject, {error.what()}, kGone);
    } catch (const std::runtime_error& error) {
      fail(subject, {error.what()}, kNotReached);
    }
    return false;
  }

  bool check_gcloud() {
    return check("gcloud", [] { return require_gcloud().string(); }) &&
           check("project", [&] { return project(); }) && check("login and TPU", [&] {
             await_target(context_);
             const Description tpu = describe_target(context_.gcloud);
             require_ready(tpu, target_name(settings_));
             return fmt::format("the login works, and {} is {}", target_name(settings_), tpu.state);
           });
  }

  void check_workers(Fleet& fleet) {
    if (const Route& first = *fleet.chosen().front(); first.problem.empty()) check_key(first);
    const PodResult result =
        fleet.ask(fleet.chosen(), errand_task(settings_, errand_program("facts.sh", "print_facts")));
    Grouping<std::pair<std::string, std::string>> troubles;
    std::vector<WorkerId> reached;
    for (const Result& worker : result.workers) {
      if (worker.status == Status::ok) {
        reached.push_back(worker.id);
      } else {
        troubles.add({worker.trouble.cause, worker.trouble.remedy}, worker.id);
      }
    }
    for (const auto& [trouble, ids] : troubles.groups()) {
      fail("connection",
           {label_of(ids) + " " + trouble.first,
            trouble.second.empty() ? "try: tpu-config shell --verbose" : trouble.second},
           kNotReached);
    }
    if (reached.empty()) return;
    print(Colour::green, "ok     ", "connection", label_of(reached));
    const FactReport report = compare_workers(successes(result));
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
      print(Colour::green, "ok     ", "key and agent", "no passphrase stands in the way");
    });
    const Loop::Pending deadline = context_.loop.after(std::chrono::seconds(10), [&] { late = true; });
    context_.loop.run_until([&] { return answered || late; });
    if (answered) return;
    fail("key and agent", {"ssh or its agent does not answer", "restart the agent, or unset SSH_AUTH_SOCK"},
         kNotReached);
  }

  std::string project() {
    if (!settings_.project.empty()) return settings_.project;
    const Captured answer =
        context_.gcloud.run({Gcloud::command({"gcloud", "config", "get-value", "project"})}, true)[0];
    if (trim(answer.out).empty())
      throw std::runtime_error("none is set; add --project, or run: gcloud config set project NAME");
    return std::string(trim(answer.out));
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
  const Settings& settings_;
  int status_ = kSuccess;
};

int examine(Context& context, const std::optional<Pod>& hosts) {
  Checkup checkup(context);
  const bool has_ssh = checkup.check("ssh", [] {
    if (const auto ssh = find_program("ssh")) return ssh->string();
    throw std::runtime_error("it is not on PATH; install OpenSSH's client");
  });
  checkup.check("rsync", [] { return require_rsync().string(); });
  if (!has_ssh || (!hosts && !checkup.check_gcloud())) return checkup.status();
  return with_fleet(context, hosts, [&](Fleet& fleet) {
    checkup.check_workers(fleet);
    return checkup.status();
  });
}

}  // namespace

int doctor(Context& context, Problems& problems) {
  return with_target_for("doctor", context, problems,
                         [&](const std::optional<Pod>& hosts) { return examine(context, hosts); });
}

}  // namespace tpu
