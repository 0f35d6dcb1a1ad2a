#include "run/worker.h"

#include "protocol/greeting.h"
#include "protocol/requests.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBeat = 1s;          // A driver drops a client that has been silent for 5 s.
constexpr Duration kShortestTry = 3s;   // Even the last try, or one under a short timeout, can succeed.
constexpr Duration kLongestRest = 4s;   // Newer sshds penalise a client that is refused too often.
constexpr Duration kTimeToBegin = 30s;  // From sending a program to its first frame.
constexpr Duration kTimeToKill = 20s;   // Beyond the grace, for KILL and for word of it.
// `exec > >(tee log)` delivers its last line after the script has ended, while `nohup x &` never closes.
constexpr Duration kDrainQuiet = 250ms;
constexpr Duration kLongestDrain = 1s;
constexpr int kMostCutTransfers = 5;
constexpr size_t kMostNoise = size_t{64} * 1024;

std::string last_line(const std::string& text) {
  const Strings lines = words(text, "\r\n");
  return lines.empty() ? "" : std::string(clip(lines.back(), 300));
}

}  // namespace

Worker::Worker(const WorkerId& id, const Task& task, Link& link, Surroundings surroundings)
    : task_(task),
      link_(link),
      surroundings_(std::move(surroundings)),
      result_{id},
      transcript_(task.token),
      needs_transfer_(task.files.has_value()) {
  if (task.stop_at_once) stop_ = Halted::Cause::stopped;
}

void Worker::enter(Stage stage, Duration time_allowed) {
  stage_ = stage;
  stage_deadline_ = surroundings_.now() + time_allowed;
  surroundings_.changed();
}

void Worker::connect() {
  trying_since_ = surroundings_.now();
  try_to_connect();
}

Duration Worker::time_for_a_try() const {
  // A run that may take 5 s should not wait a minute for a worker to start on.
  const bool hurried = task_.timeout > Duration::zero() && !may_be_running();
  const Duration patience = hurried ? std::min(task_.connect_timeout, task_.timeout) : task_.connect_timeout;
  return patience - std::chrono::duration_cast<Duration>(surroundings_.now() - trying_since_);
}

void Worker::try_to_connect() {
  enter(Stage::connecting);
  link_.connect(std::max(time_for_a_try(), kShortestTry), *this);
}

void Worker::on_connected() {
  collected_ = {};
  last_beat_ = surroundings_.now();
  enter(Stage::greeting, std::max(time_for_a_try(), kShortestTry));
}

void Worker::read_greeting(Channel channel, std::string_view bytes) {
  std::string& noise = collected_[channel];
  noise.erase(0, noise.size() - std::min(noise.size(), kMostNoise));
  noise += bytes;
  const auto greeting = find_greeting(collected_[kOut]);
  if (!greeting) return;
  boot_ = *greeting;
  result_.trouble = {};
  if (needs_transfer_) {
    enter(Stage::preparing, kTimeToBegin);
    send(task_.files->preparation);
  } else if (released_) {
    send_task();
  } else {
    enter(Stage::held);
  }
}

void Worker::release() {
  released_ = true;
  if (stage_ == Stage::held) send_task();
}

void Worker::send_task() {
  reads_log_ = may_be_running();
  if (stop_ && !stop_deadline_) stop_deadline_ = surroundings_.now() + task_.grace + kTimeToKill;
  enter(Stage::working, kTimeToBegin);
  send(task_.request);
}

void Worker::send(const std::string& request) {
  if (collects_output()) transcript_ = Transcript(task_.token);
  collected_ = {};
  transcript_.start_session();
  // If our "go" was lost, the record will show it; but a restart may have cost the record its last lines.
  const bool may_start = !started_on_ || (!began_ && boot_ == *started_on_);
  last_beat_ = surroundings_.now();
  link_.send(seal({.token = task_.token,
                   .worker = result_.id,
                   .is_new = !started_on_,
                   .may_start = may_start,
                   .from_out = transcript_.offset(kOut).value_or(0),
                   .from_err = transcript_.offset(kErr).value_or(0),
                   .tail = began_ ? std::nullopt : task_.tail,
                   .stop = stop_ ? std::string(name_of(*stop_)) : "",
                   .grace = task_.grace},
                  request));
}

void Worker::on_output(Channel channel, std::string_view bytes) {
  if (stage_ == Stage::greeting) return read_greeting(channel, bytes);
  if (stage_ == Stage::held) return;
  last_output_ = surroundings_.now();
  read_since_beat_ = true;
  if (collects_output()) {
    transcript_.feed(channel, bytes, [&](Channel to, std::string_view text) { collected_[to] += text; });
  } else {
    transcript_.feed(channel, bytes, surroundings_.output);
    if (!began_ && transcript_.session_has_begun()) began_ = last_output_;
    if (!started_on_ && transcript_.ready()) {
      started_on_ = boot_;
      link_.send("go\n");
    }
    if (paused_) set_paused(true);
  }
  if (transcript_.complete() && stage_ != Stage::draining) on_ended();
}

void Worker::on_ended() {
  Result ending = *transcript_.ending();
  if (!collects_output())
    return ending.is<Detached>() ? finish(ending) : enter(Stage::draining, kLongestDrain);
  if (ending.status() != Status::ok) {
    return fail_before_start(ending.trouble.cause.empty() ? last_line(collected_[kErr])
                                                          : ending.trouble.cause);
  }
  if (stage_ == Stage::preparing) {
    transcript_ = Transcript(task_.token);
    enter(Stage::transferring);
    return link_.transfer(task_.files->transfers_for(result_.id, collected_[kOut]));
  }
  ending.answer = std::move(collected_[kOut]);
  finish(ending);
}

void Worker::fail_before_start(const std::string& cause) {
  const std::string blame = task_.kind == Task::Kind::start ? "the upload failed, so no step ran: " : "";
  finish({.ending = NotStarted{NotStarted::Cause::refused}, .trouble = {blame + cause}});
}

void Worker::on_transfer_progress(const TransferTotals& totals) {
  result_.transferred = totals;
}

void Worker::on_transferred(const std::string& failure) {
  if (!failure.empty()) return fail_before_start(failure);
  needs_transfer_ = false;
  if (task_.request.empty()) return finish({.ending = Exited()});
  connect();
}

void Worker::drop(const Trouble& trouble) {
  link_.close();
  on_dropped(trouble);
}

void Worker::on_dropped(const Trouble& trouble) {
  if (stage_ == Stage::draining) return finish(*transcript_.ending());
  result_.trouble = trouble;
  if (stage_ == Stage::greeting && !last_line(collected_[kErr]).empty()) {
    result_.trouble.cause += ": " + last_line(collected_[kErr]);
  }
  const bool was_running = stage_ == Stage::working && !collects_output() && transcript_.session_has_begun();
  const bool was_moving = stage_ == Stage::transferring && ++cut_transfers_ <= kMostCutTransfers;
  if (was_running || was_moving || stage_ == Stage::held) {
    trying_since_ = surroundings_.now();
    rest_ = Duration::zero();
  } else if (trouble.kind == Trouble::Kind::lasting || trouble.kind == Trouble::Kind::stale_route ||
             time_for_a_try() <= Duration::zero()) {
    return give_up(result_.trouble);
  } else {
    rest_ = std::clamp<Duration>(rest_ * 2, 200ms, kLongestRest);
  }
  enter(Stage::resting, std::min(rest_, time_for_a_try()));
}

void Worker::give_up(const Trouble& trouble) {
  if (stage_ == Stage::done) return;
  if (transcript_.ending() && !collects_output()) {
    Result ending = *transcript_.ending();
    if (!transcript_.complete() && ending.output == Output::whole) ending.output = Output::end_not_fetched;
    return finish(ending);
  }
  if (!started_on_ && !began_)
    return finish({.ending = NotStarted{NotStarted::Cause::unreachable}, .trouble = trouble});
  finish({.ending = stop_ ? Ending(Halted{*stop_, Halted::Fate::unconfirmed}) : Lost{true},
          .trouble = trouble,
          .output = Output::end_not_fetched});
}

void Worker::finish(Result result) {
  link_.close();
  result.id = result_.id;
  result.transferred = result_.transferred;
  if (began_ && result.elapsed == Duration::zero()) {
    result.elapsed = std::chrono::duration_cast<Duration>(surroundings_.now() - *began_);
  }
  // Only a restart surely ends a script whose record or supervisor is gone.
  if (result.is<Lost>() && started_on_ == boot_) result.ending = Lost{true};
  if (result.output == Output::log_cut && !reads_log_) result.output = Output::whole_but_not_logged;
  result_ = std::move(result);
  enter(Stage::done);
}

void Worker::stop(Halted::Cause why) {
  if (stop_ || stage_ == Stage::done || stage_ == Stage::draining) return;
  if (!may_be_running()) return finish({.ending = NotStarted{NotStarted::Cause::stopped}});
  stop_ = why;
  stop_deadline_ = surroundings_.now() + task_.grace + kTimeToKill;
  surroundings_.changed();
  if (stage_ != Stage::working) return;  // The next request carries it.
  if (surroundings_.now() - last_beat_ < 3 * kBeat)
    return link_.send("stop " + std::string(name_of(why)) + "\n");
  drop({"the connection was idle"});  // Its driver may have stopped listening.
}

void Worker::abandon() {
  if (stage_ == Stage::done) return;
  if (stage_ == Stage::draining) return finish(*transcript_.ending());
  if (!may_be_running()) return finish({.ending = NotStarted{NotStarted::Cause::stopped}});
  finish({.ending = Halted{Halted::Cause::stopped, Halted::Fate::unconfirmed},
          .trouble = {stage_ == Stage::working ? "it was left to finish stopping"
                                               : "it was out of reach, and may never have been told to stop"},
          .output = Output::end_not_fetched});
}

void Worker::set_paused(bool paused) {
  paused_ = paused;
  // Until its output begins, a session has only frames for us, which must not wait.
  const bool streams =
      stage_ == Stage::draining || (stage_ == Stage::working && transcript_.session_has_begun());
  if (streams) link_.set_paused(paused);
}

void Worker::beat() {
  // While our reader is stuck we fall silent, so that the driver lets the script go on without us.
  const bool stuck = paused_ && stage_ == Stage::working && !read_since_beat_;
  if (stuck || surroundings_.now() - last_beat_ < kBeat) return;
  last_beat_ = surroundings_.now();
  read_since_beat_ = false;
  link_.send(kNudge);
  link_.check_health();
}

void Worker::tick() {
  if (stage_ == Stage::queued || stage_ == Stage::done) return;
  const Time now = surroundings_.now();
  if (paused_ && (stage_ == Stage::working || stage_ == Stage::draining)) {
    // What we are not reading cannot be late.
    last_output_ = now;
    stage_deadline_ = std::max(stage_deadline_, now + kLongestDrain);
    if (stop_deadline_) stop_deadline_ = std::max(*stop_deadline_, now + kTimeToKill);
  }
  if (began_ && task_.timeout > Duration::zero() && now - *began_ >= task_.timeout)
    stop(Halted::Cause::timed_out);
  if (stop_deadline_ && now >= *stop_deadline_ && stage_ != Stage::draining) {
    return give_up(result_.trouble.cause.empty() ? Trouble{"it did not answer"} : result_.trouble);
  }
  const bool overdue = now >= stage_deadline_;
  switch (stage_) {
    case Stage::resting:
      if (overdue) try_to_connect();
      break;
    case Stage::draining:
      if (const bool quiet = now - last_output_ >= kDrainQuiet; quiet || overdue) {
        Result ending = *transcript_.ending();
        if (!quiet && ending.output == Output::whole) ending.output = Output::still_coming;
        finish(ending);
      }
      break;
    case Stage::greeting:
      if (!overdue) return beat();
      return drop({"its shell did not answer", "check that its start-up files neither hang nor read stdin"});
    case Stage::preparing:
    case Stage::working:
      return overdue && !transcript_.session_has_begun() ? drop({"it did not answer"}) : beat();
    case Stage::held:
      return beat();
    default:
      break;
  }
}

}  // namespace tpu
