#include "fleet.h"

#include <fmt/format.h>

#include <cerrno>

#include "base/ranges.h"
#include "exit_status.h"
#include "gcloud/describe.h"
#include "gcloud/pod_memory.h"
#include "ssh/runtime_folder.h"
#include "target.h"

namespace tpu {
namespace {

void require_open_files(const Settings& settings, size_t workers) {
  const bool in_turns = settings.parallel && !settings.fail_fast;
  const size_t sessions = in_turns ? std::min(workers, static_cast<size_t>(*settings.parallel)) : workers;
  const size_t files = (settings.log_dir.empty() ? 0 : 2) + (settings.output == "fold" ? 2 : 0);
  const size_t needed = 4 * sessions + files * workers + 32;
  if (const size_t limit = raise_open_file_limit(); limit < needed) {
    throw BadInput(
        fmt::format("{} need {} open files and the hard limit is {}; raise ulimit -Hn, or add --parallel N",
                    counted(workers, "worker"), needed, limit));
  }
}

}  // namespace

Fleet::Fleet(Context& context, Pod pod)
    : context_(context),
      pod_(std::move(pod)),
      chosen_(choose_routes(context.settings, pod_)),
      masters_(context.loop, pod_, context.settings.persist) {
  require_open_files(context.settings, chosen_.size());
}

const Strings& Fleet::peers() {
  if (pod_.peers.empty()) {
    pod_.peers = find_peers(context_.gcloud, pod_);
    if (context_.settings.persist > Duration::zero()) remember_pod(context_.settings, pod_);
  }
  return pod_.peers;
}

PodResult Fleet::ask(const Routes& routes, const Task& task) {
  Report report(context_.console, ids_of(routes), {.verbose = context_.settings.verbose});
  RunRules paced;
  if (task.kind == Task::Kind::errand) paced.parallel = context_.settings.parallel;
  PodResult result = run_on_pod(context_.loop, masters_, routes, task, paced, report);
  if (result.interrupted) throw Interrupted();
  return result;
}

PodResult Fleet::show(const Routes& routes, const Task& task, RunRules rules) {
  const Settings& settings = context_.settings;
  Report report(context_.console, ids_of(routes), {settings.output, settings.log_dir, settings.verbose});
  rules.reader_gone = [this] { return context_.writer.failure() == EPIPE; };
  PodResult result = run_on_pod(context_.loop, masters_, routes, task, rules, report);
  while (report.print_held() && context_.writer.failure() == 0) context_.loop.sleep(Duration(1));
  last_words_ = report.last_words();
  output_failure_ = report.failure();
  return result;
}

std::optional<std::string> Fleet::find_loss(const PodResult& result) {
  Indexes slices;
  for (const Result& worker : result.workers) {
    if (worker.status == Status::lost || worker.status == Status::unreachable || !worker.confirmed)
      slices.insert(worker.id.slice);
  }
  if (slices.empty() || pod_.nodes.empty() || result.interrupted) return std::nullopt;
  std::vector<Node> nodes;
  for (const int slice : slices) nodes.push_back(pod_.nodes.at(static_cast<size_t>(slice)));
  context_.console.set_status("asking gcloud whether the TPU is still there");
  return find_gone_node(context_.gcloud, nodes);
}

int Fleet::conclude(const PodResult& result, const SummaryContext& summary) {
  Console& console = context_.console;
  const bool cut_short =
      context_.writer.failure() == EPIPE && result.any(Status::stopped) && !result.interrupted;
  if (cut_short && std::ranges::all_of(result.workers, &Result::confirmed)) return kReaderLeft;

  std::optional<std::string> loss;
  bool interrupted = false;
  try {
    loss = find_loss(result);
  } catch (const Interrupted&) {
    interrupted = true;  // The workers' outcomes are still owed.
  }
  for (const std::string& line : remarks(result, summary))
    console.say(console.paint(kErr, Colour::yellow, line));
  last_words_.resize(result.workers.size());
  SummaryContext context = summary;
  context.tpu_is_gone = loss.has_value();
  Strings lines = failure_summary(result, last_words_, context);
  if (!lines.empty()) lines[0] = console.paint(kErr, Colour::red, lines[0]);
  for (const std::string& line : lines) console.say(line);
  if (loss) console.say("tpu-config: " + *loss);
  if (!output_failure_.empty()) console.say("tpu-config: " + output_failure_);
  const int status = interrupted ? kInterrupted : exit_status(result, loss.has_value());
  return status == kSuccess && !output_failure_.empty() ? kNotReached : status;
}

std::vector<WorkerId> ids_of(const Routes& routes) {
  std::vector<WorkerId> ids;
  for (const Route* route : routes) ids.push_back(route->id);
  return ids;
}

std::vector<Result> successes(const PodResult& result) {
  std::vector<Result> found = result.workers;
  std::erase_if(found, [](const Result& worker) { return worker.status != Status::ok; });
  return found;
}

int with_fleet(Context& context, const std::optional<Pod>& hosts, const std::function<int(Fleet&)>& action,
               const std::optional<std::string>& plain_command) {
  sweep_scratch_folders();
  while (true) {
    try {
      Fleet fleet(context, hosts ? *hosts : find_tpu(context, plain_command));
      return action(fleet);
    } catch (const StaleRoutes&) {
      forget_pod(context.settings);
    }
  }
}

int with_target_for(std::string_view verb, Context& context, Problems& problems,
                    const std::function<int(const std::optional<Pod>&)>& action) {
  const auto hosts = check_target(context.settings, problems);
  problems.throw_if_any();
  if (context.settings.debug) {
    context.console.say(
        fmt::format("# {}: would connect and carry out {}", announcement(context.settings), verb));
    return kSuccess;
  }
  context.console.say(announcement(context.settings));
  return action(hosts);
}

int with_fleet_for(std::string_view verb, Context& context, Problems& problems,
                   const std::function<int(Fleet&)>& action) {
  return with_target_for(verb, context, problems, [&](const std::optional<Pod>& hosts) {
    await_target(context);
    return with_fleet(context, hosts, action);
  });
}

}  // namespace tpu
