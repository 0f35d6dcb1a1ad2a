#include "vertex/custom_job.h"

#include <fmt/format.h>

#include "base/shell.h"
#include "vertex/job_log.h"

namespace tpu {
namespace {

std::vector<CustomJob> custom_jobs_in(const Captured& reply) {
  return parse_custom_jobs(reply.status == 0 ? reply.out : "").value_or(std::vector<CustomJob>());
}

class JobFollower {
 public:
  JobFollower(VertexService& service, CustomJob job, Observer& observer)
      : service_(service), observer_(observer), job_(std::move(job)), log_(job_.created) {}

  CustomJob follow() {
    while (true) {
      if (observer_.reader_left()) service_.interrupt();
      if (service_.is_interrupted() && !is_cancelling_) cancel();
      look();
      // After the state, so that a job that has ended has written all of it.
      show_log();
      if (job_.has_ended()) return job_;
      observer_.on_waiting(fmt::format("job: {}, {}", job_.state, format_elapsed(Clock::now() - began_)));
      if (service_.is_interrupted() == is_cancelling_) service_.pause(paced_from_);
    }
  }

 private:
  /// It only asks; the job's state says when it is done.
  void cancel() {
    is_cancelling_ = true;
    paced_from_ = Clock::now();
    const Captured reply = service_.ask(service_.commands.on_job("cancel", job_.name));
    if (reply.status == 0) return;
    const std::vector<CustomJob> seen =
        custom_jobs_in(service_.ask(service_.commands.on_job("describe", job_.name)));
    if (seen.empty() || (!seen.front().has_ended() && seen.front().state != "CANCELLING"))
      throw std::runtime_error("cannot cancel the job: " + failure_words(reply));
  }

  void look() {
    const Captured reply = service_.ask(service_.commands.on_job("describe", job_.name));
    const std::vector<CustomJob> seen = custom_jobs_in(reply);
    if (seen.empty()) {
      if (service_.is_interrupted() == is_cancelling_) service_.bear(reply, "the job");
      return;
    }
    service_.recover();
    if (seen.front().state != job_.state && !seen.front().has_ended())
      observer_.on_notice("the job is " + seen.front().state);
    job_ = seen.front();
  }

  void show_log() {
    const Captured reply = service_.ask(service_.commands.read_log(job_.name, log_.since()));
    auto entries = parse_log_entries(reply.status == 0 ? reply.out : "");
    if (!entries) {
      if (!std::exchange(is_log_failing_, true) || job_.has_ended())
        observer_.on_notice("cannot read the job's log: " + failure_words(reply));
      return;
    }
    is_log_failing_ = false;
    const auto last_host = static_cast<size_t>(service_.commands.submission.machine.hosts - 1);
    for (LogEntry& entry : log_.take(std::move(*entries))) {
      if (!entry.replica) {
        observer_.on_notice("Vertex AI: " + std::string(trim(entry.text)));
        continue;
      }
      if (!entry.text.ends_with('\n')) entry.text += '\n';
      observer_.on_output(std::min(*entry.replica, last_host), {entry.channel, entry.text, 0, entry.time});
    }
    while (observer_.congested() && !service_.is_interrupted()) service_.loop().sleep(Duration(50));
  }

  VertexService& service_;
  Observer& observer_;
  CustomJob job_;
  JobLog log_;
  const Time began_ = Clock::now();
  Time paced_from_ = began_;
  bool is_cancelling_ = false;
  bool is_log_failing_ = false;
};

/// gcloud sends a create again if the reply is lost, and Vertex AI takes each for a new job. So one
/// command may make several, or make one and fail.
CustomJob create_one_job(VertexService& service, const fs::path& spec) {
  const VertexCommands& commands = service.commands;
  Narrator& narrator = service.narrator();
  const Captured reply = service.ask(commands.create_job(spec));
  const Captured listed = service.ask(commands.list_own_jobs());
  std::vector<CustomJob> made = custom_jobs_in(reply);
  for (const CustomJob& job : custom_jobs_in(listed)) {
    if (made.empty() || job.name != made.front().name) made.push_back(job);
  }
  if (listed.status != 0) {
    narrator.on_notice(fmt::format("cannot tell how many jobs were made: {}\nto see: {}",
                                   failure_words(listed), quote_all(commands.list_own_jobs())));
  }
  if (made.empty()) throw std::runtime_error("cannot create the job: " + failure_words(reply));
  for (size_t i = 1; i < made.size(); ++i) {
    const Strings cancel = commands.on_job("cancel", made[i].name);
    narrator.on_notice(service.ask(cancel).status == 0
                           ? fmt::format("gcloud sent its request twice; cancelled the copy {}", made[i].name)
                           : "gcloud sent its request twice, and the copy may go on; to cancel it: " +
                                 quote_all(cancel));
  }
  return made.front();
}

}  // namespace

CustomJob create_custom_job(VertexService& service, const fs::path& spec) {
  service.narrator().on_waiting("creating the job");
  try {
    return create_one_job(service, spec);
  } catch (const Interrupted&) {
    service.narrator().on_notice("a job may have been made; to see: " +
                                 quote_all(service.commands.list_own_jobs()));
    throw;
  }
}

CustomJob follow_custom_job(VertexService& service, CustomJob job, Observer& observer) {
  return JobFollower(service, std::move(job), observer).follow();
}

Strings job_hints(const VertexCommands& commands, const CustomJob& job) {
  return {"to follow it: " + quote_all(commands.on_job("stream-logs", job.name)),
          "for its state: " + quote_all(commands.on_job("describe", job.name)),
          "to cancel it: " + quote_all(commands.on_job("cancel", job.name))};
}

}  // namespace tpu
