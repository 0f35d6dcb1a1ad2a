#include "keep.h"

#include <fmt/format.h>

#include "base/digest.h"
#include "exit_status.h"
#include "job/wind_up.h"
#include "process/hook.h"
#include "report/json_events.h"
#include "verbs.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;

/// What the user sees and hears of a keeper.
class KeptRun {
 public:
  KeptRun(Context& context, const RunRequest& request, Plan job, std::optional<Plan> setup)
      : context_(context),
        request_(request),
        hook_(context.loop, context.report, request_.on_event),
        keeper_(context.site(), std::move(job), std::move(setup), request_,
                [this](const JobEvent& event) { on_event(event); }) {}

  int run() {
    // Mistakes show in the first seconds; a wait for capacity may take hours.
    if (context_.background && request_.detach_after == Duration::zero()) leave_in(10s);
    int status = context_.attempt([this] { return see_through(); });
    leaving_.reset();
    const bool is_dismissed = keeper_.store().is_dismissed();
    // After an error the job may live on, for the same command to adopt.
    if (status != kNotReached && status != kBadInput && !is_dismissed) keeper_.store().clear();
    if (const int after = context_.attempt([&] { return wind_up(status); }); status == kSuccess)
      status = after;
    JobEvent end = keeper_.event(JobEvent::Kind::end,
                                 status == kSuccess ? "succeeded" : fmt::format("exit status {}", status));
    end.exit_status = status;
    on_event(end);
    hook_.finish();
    return status;
  }

 private:
  int conclude(const Outcome& outcome) {
    return context_.conclude(
        outcome, {.composition = &keeper_.last_plan().composition, .keep_going = request_.keep_going});
  }

  int see_through() {
    try {
      const int status = conclude(keeper_.run());
      if (status == kSuccess)
        context_.console.say(
            context_.console.paint(kErr, Colour::green, keeper_.store().name() + " succeeded"));
      return status;
    } catch (const DeadlineReached&) {
      context_.complain("--deadline " + format_duration(request_.deadline) + " has passed", kTimedOut);
      return kTimedOut;
    }
  }

  int wind_up(int status) {
    Site& site = context_.site();
    Lifecycle* cloud = site.provider.lifecycle();
    const bool is_over = status == kSuccess || status == kFailed || status == kTimedOut || status == kGone;
    int trouble = kSuccess;
    if (is_over && !request_.fetch.empty()) {
      trouble = status == kGone || keeper_.attempts() == 0 ? kGone : context_.attempt([&] {
        int worst = kSuccess;
        for (const Outcome& failed : fetch_results(site, request_, request_.allow_missing))
          worst = std::max(worst, context_.conclude(failed));
        return worst;
      });
    }
    const bool is_due =
        request_.delete_after == "end" ? is_over : request_.delete_after == "success" && status == kSuccess;
    const bool may_hold_results = trouble != kSuccess && keeper_.attempts() > 0;
    if (is_due && may_hold_results)
      context_.console.say("--delete_after: not deleting it, as --fetch has not succeeded");
    if (is_due && !may_hold_results && delete_if_safe(site, keeper_)) {
      context_.console.say("no TPU is left");
    } else if (cloud != nullptr && (request_.create || !request_.delete_after.empty()) &&
               !keeper_.store().is_dismissed()) {
      remind_of_cost(context_, cloud->observe());
    }
    return trouble;
  }

  void on_event(const JobEvent& event) {
    if (event.setback != nullptr && event.setback->pod.health.gone.empty() && !event.setback->in_doubt)
      conclude(*event.setback);
    if (context_.wants_json()) context_.console.write(kOut, job_event(event));
    hook_.call(job_event(event));
    if (!context_.background || context_.background->is_released()) return;
    if (event.kind == JobEvent::Kind::start) leave_in(request_.detach_after);
    if (event.kind == JobEvent::Kind::failure && request_.detach_after > Duration::zero()) leaving_.reset();
  }

  void leave_in(Duration delay) {
    leaving_ = context_.loop.after(delay, [this] {
      const std::string& name = keeper_.store().name();
      const std::string id = keeper_.event(JobEvent::Kind::start, "").job;
      context_.console.write(kOut, context_.wants_json() ? detached_event(id) : id + "\n");
      context_.console.say(
          fmt::format("the keeper of {0} goes on in the background, so this computer must stay on and awake\n"
                      "see tpu-config status {0} and tpu-config logs {0}; its own messages are in {1}",
                      name, keeper_.store().log().string()));
      context_.writer.wait_until_idle(5s);
      context_.background->release(keeper_.store().log());
      context_.console.forget_terminal();
      context_.report.mute();
    });
  }

  Context& context_;
  const RunRequest& request_;
  Hook hook_;
  Keeper keeper_;
  Loop::Pending leaving_;
};

}  // namespace

int keep(Context& context, const RunRequest& request, Plan job, std::optional<Plan> setup) {
  // The history and the lock go by name.
  if (job.spec.name.empty()) job.spec.name = "job-" + random_hex(6);
  return KeptRun(context, request, std::move(job), std::move(setup)).run();
}

int keep_verb(Context& context, const KeepRequest& request) {
  context.problems.throw_if_any();
  throw BadInput(request.operands.front() + " holds no stored job");
}

std::optional<std::string> end_keeper(Context& context, const std::string& wanted) {
  const History& history = *context.site().history;
  for (const std::string& name : KeptJob::live_names(history)) {
    const KeptJob job(history, name);
    if (name != wanted && job.state().value_or(KeptState{"none"}).job != wanted) continue;
    dismiss_keeper(context.loop, job);
    job.clear();
    context.console.say("ended the keeper of " + name);
    return name;
  }
  return std::nullopt;
}

void remind_of_cost(Context& context, const PodState& sight) {
  if (sight.phase > PodState::Phase::unknown) return;
  if (!sight.protection.empty()) return context.console.say("its VMs still cost money (" + sight.text + ")");
  const bool is_known = sight.phase != PodState::Phase::unknown;
  context.console.say(fmt::format("the TPU {} still running{}; to delete it: tpu-config delete",
                                  is_known ? "is" : "may be", is_known ? " (" + sight.text + ")" : ""));
}

}  // namespace tpu
