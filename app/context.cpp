#include "context.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

#include "base/ranges.h"
#include "exit_status.h"
#include "report/json_events.h"
#include "ssh/transport.h"

namespace tpu {
namespace {

void require_open_files(const SiteSpec& spec, const OutputSpec& output, size_t workers) {
  const size_t sessions =
      spec.workers_at_once ? std::min(workers, static_cast<size_t>(*spec.workers_at_once)) : workers;
  const size_t files = (output.log_dir.empty() ? 0 : 2) + (output.output == "fold" ? 2 : 0);
  const size_t needed = 7 * sessions * (spec.sends_stdin ? 2 : 1) + files * workers + 32;
  if (const size_t limit = raise_open_file_limit(); limit < needed) {
    throw BadInput(
        fmt::format("{} need {} open files and the hard limit is {}; raise ulimit -Hn, or add --parallel N",
                    counted(workers, "worker"), needed, limit));
  }
}

/// Fleet refuses a choice that does not fit the pod, by the target of its own Site.
size_t count_chosen(const TargetSpec& target, const Pod& pod) {
  const Indexes slices = parse_ranges(target.node);
  const Indexes workers = parse_ranges(target.worker);
  return static_cast<size_t>(std::ranges::count_if(pod.routes, [&](const Route& route) {
    return (slices.empty() || slices.contains(route.id.slice)) &&
           (workers.empty() || workers.contains(route.id.worker));
  }));
}

}  // namespace

History history_of(const Provider& provider, const TargetSpec& target) {
  const Strings names = provider.connection_names();
  return target.hosts.empty() ? History(names, target.project, target.place(), target.fallback_zone)
                              : History::of_hosts(names);
}

Provider* Context::provider() {
  if (!provider_) {
    provider_ = make_provider({loop, report, site_spec_.target, site_spec_.create, site_spec_.connection,
                               invocation.origin, problems});
  }
  return provider_.get();
}

Site& Context::site() {
  if (site_) return *site_;
  const TargetSpec& target = site_spec_.target;
  const Origins& origin = invocation.origin;
  // A name that was refused has been reported already.
  const bool attempted =
      origin.is_given("tpu_name") || origin.is_given("queued_resource") || origin.is_given("instance_group");
  if (provider() == nullptr && (problems.empty() || (!attempted && !invocation.incomplete)))
    problems.add("",
                 "no TPU is named; add --tpu_name NAME, or set tpu_name in tpu-config.toml (or use --hosts)");
  problems.throw_if_any();
  const auto connect = [this](const Pod& pod) {
    require_open_files(site_spec_, output, count_chosen(site_spec_.target, pod));
    return ssh_transport(loop, pod, site_spec_.connection.persist);
  };
  history_.emplace(history_of(*provider_, target));
  return site_.emplace(Site{loop, *provider_, connect, report, target, site_spec_.connection.connect_timeout,
                            &*history_, site_spec_.settle});
}

std::string Context::announcement() {
  const TargetSpec& target = site_spec_.target;
  std::string text = "tpu-config: " + site().provider.title();
  if (target.node != "all") text += ", node " + target.node;
  if (target.worker != "all") text += ", worker " + target.worker;
  if (!invocation.files_read.empty()) text += " (read " + join(invocation.files_read, ", ") + ")";
  return text;
}

void Context::announce() {
  console.say(announcement());
}

bool Context::begin(std::string_view verb) {
  if (invocation.debug) {
    console.say(fmt::format("# {}: would connect and carry out {}", announcement(), verb));
    return false;
  }
  announce();
  // doctor waits after its first checks. To the others, a `wait` that a job's config sets must not mean
  // hours.
  const bool is_urgent =
      verb == "stop" || verb == "logs" || verb == "status" || verb == "runs" || verb == "attach";
  if (verb != "doctor" && (!is_urgent || invocation.origin.is_flag("wait"))) site().provider.await();
  return true;
}

int Context::conclude(const Outcome& outcome, SummaryContext summary) {
  const int status = exit_status(outcome);
  if (status == kReaderLeft) return status;
  if (status == kBadInput) {
    complain(std::ranges::find_if(outcome.pod.workers, &Result::was_turned_away)->trouble.cause, status);
    return status;
  }
  const Health& health = outcome.pod.health;
  summary.run = outcome.run;
  summary.tpu_is_gone = !health.gone.empty();
  for (const std::string& line : remarks(outcome.pod, summary))
    console.say(console.paint(kErr, Colour::yellow, line));
  std::vector<LastWords> last_words = report.last_words();
  last_words.resize(outcome.pod.workers.size());
  Strings lines = failure_summary(outcome.pod, last_words, summary);
  if (!lines.empty()) lines[0] = console.paint(kErr, Colour::red, lines[0]);
  for (const std::string& line : lines) console.say(line);
  if (!health.advice.empty() && status != kSuccess) complain(health.advice, status);
  if (outcome.in_doubt)
    complain("the workers were told to stop from outside, and the job may not be done", status);
  if (report.failure().empty()) return status;
  console.say("tpu-config: " + report.failure());
  return status == kSuccess ? kNotReached : status;
}

void Context::complain(std::string_view message, int status) {
  for (const std::string& line : split(message, '\n')) console.say("tpu-config: " + line);
  // Bad input prints nothing on stdout, as nothing has been asked of the pod.
  if (wants_json() && status != kBadInput) console.write(kOut, error_event(message, status));
}

int Context::attempt(const std::function<int()>& action) {
  return report_errors([this](std::string_view text, int status) { complain(text, status); }, action);
}

bool Context::confirm(const std::string& question) {
  console.write(kErr, question + " [y/N] ");
  std::optional<std::string> answer = "";
  while ((answer = read_available(STDIN_FILENO, 100)) && answer->empty())
    loop.sleep(std::chrono::milliseconds(20));
  return answer && std::ranges::count(words("y Y yes Yes YES"), trim(*answer)) != 0;
}

size_t Context::draw_over(size_t rows_shown, const std::string& page) {
  console.write(kOut, (rows_shown > 0 ? fmt::format("\x1b[{}A\x1b[J", rows_shown) : "") + page);
  if (!writer.is_terminal(kOut) || !console.has_status_line() || wants_json()) return 0;
  size_t rows = 0;
  for (const std::string& line : split(page, '\n'))
    rows += 1 + (std::max<size_t>(line.size(), 1) - 1) / writer.columns();
  return rows - 1;
}

void Context::flush() {
  console.set_status("");
  const Loop::Pending impatient = loop.on_interrupt([] { std::exit(kInterrupted); });
  while (!writer.wait_until_idle(std::chrono::milliseconds(50))) loop.sleep(Duration(1));
}

}  // namespace tpu
