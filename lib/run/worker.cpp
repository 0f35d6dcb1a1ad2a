#include "run/worker.h"

#include <utility>

namespace tpu {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBeat = 1s;         // A worker drops a client that has been silent for 5 s.
constexpr Duration kTimeToLeave = 2s;  // A reservation that is not given back ends with its session.
constexpr Duration kTimeToKill = 20s;  // Beyond the grace, for KILL and for word of it.
constexpr Duration kTimeForStacks = 10s;
// `exec > >(tee log)` delivers its last line after the script has ended, while `nohup x &` never closes.
constexpr Duration kDrainQuiet = 250ms;
constexpr Duration kLongestDrain = 1s;

}  // namespace

std::string Worker::last_line(const std::string& text) {
  const Strings lines = words(text, "\r\n");
  return lines.empty() ? "" : std::string(clip(lines.back(), 300));
}

Worker::Worker(size_t index, const WorkerId& id, const Task& task, Link& link, Surroundings& surroundings)
    : index_(index),
      task_(task),
      link_(link),
      surroundings_(surroundings),
      result_{id},
      transcript_(task.token),
      needs_transfer_(task.files.has_value()),
      grace_(task.grace) {
  if (const auto offsets = task.offsets.find(id.rank); offsets != task.offsets.end())
    transcript_.skip_to(offsets->second);
  if (task.files && !is_errand()) delivery_.emplace(id, *task.files, surroundings.relay());
}

void Worker::enter(Stage stage, std::optional<Duration> time_allowed) {
  stage_ = stage;
  stage_deadline_ = time_allowed ? std::optional(surroundings_.now() + *time_allowed) : std::nullopt;
  surroundings_.on_changed(index_);
}

void Worker::allow(Permit permit) {
  permit_ = permit;
  if (stage_ == Stage::held) proceed();
}

/// Gives a reserved worker its next order.
void Worker::proceed() {
  const Strings& replaced = surroundings_.runs_to_replace();
  if (permit_ >= Permit::upload && task_.all_or_none && !std::exchange(has_claimed_, true))
    link_.send(orders::claim(replaced));
  if (permit_ >= Permit::upload && needs_transfer_) {
    deliver(delivery_->begin());
  } else if (permit_ >= Permit::replace && !replaced.empty() && !has_replaced_) {
    enter(Stage::replacing);
    link_.send(orders::replace(replaced));
  } else if (permit_ == Permit::start) {
    started_on_ = boot_;
    enter(Stage::working, kTimeToBegin);
    link_.send(orders::kGo);
  } else {
    enter(Stage::held);
  }
}

void Worker::on_output(Channel channel, std::string_view bytes) {
  if (stage_ == Stage::greeting) return read_greeting(channel, bytes);
  last_output_ = surroundings_.now();
  read_since_beat_ = true;
  transcript_.feed(channel, bytes, *this);
  if (stage_ <= Stage::greeting || stage_ == Stage::done) return;  // A reply has ended the session.
  if (stage_ == Stage::working && !is_errand() && transcript_.session_has_begun()) {
    if (!began_) {
      began_ = last_output_;
      surroundings_.on_changed(index_);
    }
    if (paused_) set_paused(true);
  }
  if (transcript_.complete() && stage_ != Stage::draining) on_ended();
}

void Worker::on_chunk(const Chunk& chunk) {
  if (is_errand()) {
    collected_[chunk.channel] += chunk.bytes;
  } else {
    surroundings_.on_output(index_, chunk);
  }
}

void Worker::on_reply(const Reply& reply) {
  if (const std::string notice = notice_of(reply); !notice.empty()) surroundings_.on_notice(index_, notice);
  if (reply.kind == "relogin" && stage_ != Stage::leaving && !std::exchange(has_fresh_login_, true)) {
    take_back_early_go();
    if (stop_) return finish({.ending = NotStarted{NotStarted::Cause::stopped}});
    link_.retire_connection();
    enter(Stage::resting, Duration::zero());
  } else if (reply.kind == "failing") {
    is_failing_ = true;
    surroundings_.on_changed(index_);
  } else if (reply.kind == "silence") {
    if (const auto report = parse_silence_report(reply.words)) {
      run_grace_ = report->grace;
      surroundings_.stall_watch().on_report(index_, *report, surroundings_.now());
    }
  } else if (reply.kind == "stalled") {
    surroundings_.stall_watch().on_stalled(index_);
  } else if (reply.kind == "answer") {
    result_.answer = reply.data;
  } else if (reply.kind == "contested") {
    if (stage_ == Stage::reserving) stage_deadline_ = surroundings_.now() + kTimeToBegin;
  } else if (reply.kind == "ready" && (stage_ == Stage::reserving || has_early_go_out_)) {
    take_back_early_go();
    if (!kept_driver_.empty()) link_.remember({boot_, std::exchange(kept_driver_, "")});
    reservation_ = parse_reservation(reply.data);
    if (!stop_) return proceed();
    enter(Stage::held);
    leave(NotStarted::Cause::stopped);
  } else if (reply.kind == "prepared" && stage_ == Stage::preparing) {
    if (reply.words != "0" && delivery_->needs_success()) return fail_before_start(last_line(reply.data));
    const TransferTotals before = delivery_->arrived();
    Delivery::Move move = delivery_->on_prepared(reply.data, surroundings_.now());
    if (delivery_->arrived().files != before.files) result_.transferred = delivery_->arrived();
    deliver(std::move(move));
  } else if (reply.kind == "replaced" && stage_ == Stage::replacing) {
    const StopReport report = parse_stop_report(reply.data);
    for (const std::string& remark : report.remarks)
      surroundings_.on_notice(index_, "the run before " + remark);
    if (report.has_survivors)
      return leave(NotStarted::Cause::refused, "some processes of the run before would not end");
    has_replaced_ = true;
    proceed();
  }
}

void Worker::poll_delivery() {
  if (stage_ == Stage::relaying) deliver(delivery_->poll(surroundings_.now()));
}

void Worker::deliver(Delivery::Move move) {
  if (!move.refusal.empty()) return leave(NotStarted::Cause::folder_in_use, move.refusal);
  if (!move.notice.empty()) surroundings_.on_notice(index_, move.notice);
  if (move.waits) {
    if (stage_ != Stage::relaying) enter(Stage::relaying);
  } else if (!move.order.empty()) {
    enter(Stage::preparing);
    link_.send(move.order);
  } else if (!move.transfers.empty()) {
    enter(Stage::transferring);
    link_.transfer(std::move(move.transfers));
  } else {
    needs_transfer_ = false;
    proceed();
  }
}

void Worker::start_fetch() {
  enter(Stage::transferring);
  Needs needs = task_.files->needs_of(result_.id, collected_[kOut]);
  if (needs.transfers.empty()) return finish({.ending = Skipped()});
  link_.transfer(std::move(needs.transfers));
}

void Worker::on_ended() {
  Result ending = *transcript_.ending();
  if (stage_ == Stage::leaving) return finish(result_);
  if (ending.is<Detached>() || ending.is<NotStarted>()) return finish(ending);
  if (!is_errand()) return enter(Stage::draining, kLongestDrain);
  if (ending.status() != Status::ok) return fail_before_start(last_line(collected_[kErr]));
  if (needs_transfer_) {
    link_.close();
    return start_fetch();
  }
  ending.answer = std::move(collected_[kOut]);
  finish(ending);
}

void Worker::fail_before_start(const std::string& cause) {
  leave(NotStarted::Cause::refused, (is_errand() ? "" : "the upload failed, so no step ran: ") + cause);
}

void Worker::leave(NotStarted::Cause cause, const std::string& why) {
  result_.ending = NotStarted{cause};
  result_.trouble = {why};
  if (!is_reserving()) return finish(result_);
  // A launch that starts nowhere leaves no record.
  const bool is_off = task_.all_or_none && permit_ < Permit::await_turn;
  link_.send(is_off ? std::string(orders::kWithdraw) : orders::leave(cause, why));
  enter(Stage::leaving, kTimeToLeave);
}

void Worker::on_transfer_progress(const TransferTotals& totals) {
  result_.transferred = totals;
  if (delivery_) result_.transferred += delivery_->arrived();
}

void Worker::on_transferred(const std::string& failure) {
  if (stage_ != Stage::transferring) return;
  if (!failure.empty()) return fail_before_start(failure);
  if (delivery_) return deliver(delivery_->on_transferred());
  needs_transfer_ = false;
  finish({.ending = Exited()});
}

void Worker::give_up(const Trouble& trouble) {
  if (stage_ == Stage::done) return;
  if (stage_ == Stage::leaving) return finish(result_);
  if (transcript_.ending() && !is_errand()) {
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
  if (delivery_) delivery_->abandon();
  result.id = result_.id;
  result.transferred = result_.transferred;
  if (result.answer.empty()) result.answer = result_.answer;
  if (began_ && result.elapsed == Duration::zero() && !result.is<NotStarted>()) {
    result.elapsed = std::chrono::duration_cast<Duration>(surroundings_.now() - *began_);
  }
  // Only a restart surely ends a script whose record or supervisor is gone.
  if (result.is<Lost>() && started_on_ == boot_) result.ending = Lost{true};
  if (result.output == Output::log_cut && !reads_log_) result.output = Output::whole_but_not_logged;
  result_ = std::move(result);
  enter(Stage::done);
}

StallWatch::Presence Worker::presence() const {
  using Presence = StallWatch::Presence;
  if (stage_ != Stage::done)
    return may_be_running() && stage_ != Stage::draining ? Presence::running : Presence::absent;
  const bool was_missed = task_.kind == Task::Kind::follow && result_.status() == Status::unreachable;
  return was_missed || result_.may_be_running() ? Presence::lost : Presence::absent;
}

void Worker::ask_again() {
  if (stage_ != Stage::working || stop_) return;
  link_.close();
  trying_since_ = surroundings_.now();
  enter(Stage::resting, Duration::zero());
}

void Worker::set_stall_timer(std::optional<Duration> silence) {
  // Between sessions it is told nothing, and the next report makes up for that.
  if (stage_ == Stage::working) link_.send(orders::timer(silence));
}

void Worker::stop(Halted::Cause why, bool with_stacks) {
  if (stop_ || stage_ == Stage::done || stage_ == Stage::draining || stage_ == Stage::leaving) return;
  if (!may_be_running()) return leave(NotStarted::Cause::stopped);
  if (is_failing_) why = Halted::Cause::matched;
  stop_ = why;
  stops_with_stacks_ = with_stacks;
  // Any follower may find a stall, also one that was never meant to stop the run.
  if (why == Halted::Cause::stalled) grace_ = std::max(grace_, run_grace_);
  const bool logs_stacks = with_stacks || why == Halted::Cause::stalled || why == Halted::Cause::matched;
  stop_deadline_ =
      surroundings_.now() + grace_ + kTimeToKill + (logs_stacks ? kTimeForStacks : Duration::zero());
  if (stage_ != Stage::working || is_failing_) return;  // The next request carries it.
  // A follower's worker may not have started, and only a new request can cancel that.
  const bool is_heard = task_.kind == Task::Kind::start && surroundings_.now() - last_beat_ < 3 * kBeat;
  if (is_heard) return link_.send(orders::stop(why, with_stacks));
  drop({"the connection was idle"});
}

void Worker::abandon() {
  if (stage_ == Stage::done) return;
  if (stage_ == Stage::draining) return finish(*transcript_.ending());
  if (stage_ == Stage::leaving) return finish(result_);
  if (!may_be_running()) return finish({.ending = NotStarted{NotStarted::Cause::stopped}});
  finish({.ending = Halted{Halted::Cause::stopped, Halted::Fate::unconfirmed},
          .trouble = {stage_ == Stage::working ? "it was left to finish stopping"
                                               : "it was out of reach, and may never have been told to stop"},
          .output = Output::end_not_fetched});
}

void Worker::detach() {
  if (is_running()) finish({.ending = Detached()});
}

void Worker::set_paused(bool paused) {
  paused_ = paused;
  // Until its output begins, a session has only frames for us, which must not wait.
  const bool streams =
      stage_ == Stage::draining || (stage_ == Stage::working && transcript_.session_has_begun());
  if (streams) link_.set_paused(paused);
}

void Worker::beat() {
  // While our reader is stuck we fall silent, so that the worker lets the script go on without us.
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
    stage_deadline_ = std::max(*stage_deadline_, now + kLongestDrain);
    if (stop_deadline_) stop_deadline_ = std::max(*stop_deadline_, now + kTimeToKill);
  }
  if (began_ && task_.timeout > Duration::zero() && now - *began_ >= task_.timeout)
    stop(Halted::Cause::timed_out);
  if (stop_deadline_ && now >= *stop_deadline_ && stage_ != Stage::draining) {
    return give_up(result_.trouble.cause.empty() ? Trouble{"it did not answer"} : result_.trouble);
  }
  const bool overdue = stage_deadline_ && now >= *stage_deadline_;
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
    case Stage::leaving:
      if (overdue) finish(result_);
      break;
    case Stage::greeting:
      if (!overdue) return beat();
      return drop({"its shell did not answer", "check that its start-up files neither hang nor read stdin"});
    case Stage::relaying:
      beat();
      poll_delivery();
      break;
    case Stage::connecting:
      break;
    default:
      return overdue && !transcript_.session_has_begun() ? drop({"it did not answer"}) : beat();
  }
}

}  // namespace tpu
