// How a Worker gets a session and its request across, and when it tries again.
#include <utility>

#include "run/worker.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;

constexpr Duration kShortestTry = 3s;  // Even the last try, or one under a short timeout, can succeed.
// sshd 9.8 counts 5 s against us for each refused login, and shuts us out when 15 s have gathered.
constexpr Duration kRestAfterRefusals = 5500ms;
constexpr int kMostCutTransfers = 5;
constexpr size_t kMostNoise = size_t{64} * 1024;
constexpr size_t kMostOvertaking = size_t{16} * 1024 * 1024;
constexpr size_t kLongestEarlyRequest = size_t{32} * 1024;  // It must fit a socket's buffer.

Duration rest_after_refusal(Duration last) {
  if (last < 1s) return 1s;
  return last < 2s ? 2s : kRestAfterRefusals;
}

/// The last few lines, as one. A banner may come before the reason, and advice after it.
std::string last_words_of_login(const std::string& text) {
  constexpr size_t kMostLines = 3;
  Strings lines;
  for (const std::string& line : words(text, "\r\n")) {
    if (!trim(line).empty()) lines.emplace_back(clip(trim(line), 200));
  }
  if (lines.size() > kMostLines) lines.erase(lines.begin(), lines.end() - kMostLines);
  return join(lines, " ");
}

}  // namespace

void Worker::connect() {
  if (stage_ != Stage::queued) return;
  trying_since_ = surroundings_.now();
  if (delivery_) delivery_->expect();
  if (task_.kind == Task::Kind::start) acquaintance_ = link_.recall();
  if (acquaintance_ && !is_current_driver(acquaintance_->driver)) acquaintance_.reset();
  try_to_connect();
}

Duration Worker::time_for_a_try() const {
  // A run that may take 5 s should not wait a minute for a worker to start on.
  const bool hurried = task_.timeout > Duration::zero() && !may_be_running();
  const Duration patience = hurried ? std::min(task_.connect_timeout, task_.timeout) : task_.connect_timeout;
  return patience - std::chrono::duration_cast<Duration>(surroundings_.now() - trying_since_);
}

Duration Worker::time_in_trouble() const {
  if (!troubled_since_ || stage_ == Stage::done) return Duration::zero();
  return std::chrono::duration_cast<Duration>(surroundings_.now() - *troubled_since_);
}

void Worker::try_to_connect() {
  enter(Stage::connecting);
  early_ = plan_short_request();
  // ssh -v would log a variable, and a login shell may change bytes that are not its text.
  const bool fits = !task_.has_secrets && early_.program.size() <= kLongestEarlyRequest &&
                    std::ranges::all_of(early_.program, [](unsigned char byte) { return byte < 0x80; });
  if (!fits) early_ = {};
  link_.connect(std::max(time_for_a_try(), kShortestTry), *this, early_);
}

/// Empty unless the worker should have the driver.
EarlyRequest Worker::plan_short_request() {
  if (!acquaintance_ || started_on_ || surroundings_.twin_of(index_, acquaintance_->boot)) return {};
  Envelope fields = envelope();
  fields.ledger = acquaintance_->driver;
  fields.early_go = permit_ == Permit::start && !task_.all_or_none && !needs_transfer_;
  return {short_request(fields, task_.request, acquaintance_->boot), fields.early_go};
}

void Worker::note_short_request_sent(const EarlyRequest& request) {
  if (!request.has_go) return;
  started_on_ = acquaintance_->boot;
  ledger_ = acquaintance_->driver;
  has_early_go_out_ = true;
}

/// The worker has shown that it did not start on it, and never will.
void Worker::take_back_early_go() {
  if (!std::exchange(has_early_go_out_, false)) return;
  started_on_.reset();
  reads_log_ = false;
}

void Worker::on_connected() {
  collected_ = {};
  note_short_request_sent(early_);
  last_beat_ = surroundings_.now();
  enter(Stage::greeting, std::max(time_for_a_try(), kShortestTry));
}

void Worker::read_greeting(Channel channel, std::string_view bytes) {
  std::string& noise = collected_[channel];
  // After a short request, the script's stderr can overtake the greeting.
  const size_t most = early_.program.empty() ? kMostNoise : kMostOvertaking;
  noise.erase(0, noise.size() - std::min(noise.size(), most));
  noise += bytes;
  if (const auto greeting = find_greeting(collected_[kOut])) on_greeting(*greeting);
}

void Worker::on_greeting(const Greeting& greeting) {
  boot_ = greeting.boot;
  result_.trouble = {};
  troubled_since_.reset();
  const EarlyRequest sent = std::exchange(early_, {});
  if (greeting.answer == Greeting::Answer::taken) {
    const auto received = collected_;
    begin_request(sent.has_go ? Stage::working : Stage::reserving);
    reads_log_ = false;
    if (stop_) link_.send(orders::stop(*stop_, stops_with_stacks_));
    for (const Channel channel : kChannels) {
      if (stage_ > Stage::greeting && stage_ != Stage::done) on_output(channel, received[channel]);
    }
    return;
  }
  if (sent.has_go) take_back_early_go();
  if (stop_ && !may_be_running()) return leave(NotStarted::Cause::stopped);
  if (acquaintance_ && (greeting.answer == Greeting::Answer::declined || acquaintance_->boot != boot_))
    acquaintance_.reset();
  const bool is_new = task_.kind == Task::Kind::start && !started_on_;
  if (const auto twin = is_new ? surroundings_.twin_of(index_, boot_) : std::nullopt) {
    return finish({.ending = NotStarted{NotStarted::Cause::refused},
                   .trouble = {"it is the same machine as " + label_of({*twin}), "list each machine once"}});
  }
  early_ = plan_short_request();
  if (!early_.program.empty()) {
    collected_[kOut].clear();
    note_short_request_sent(early_);
    enter(Stage::greeting, kTimeToBegin);
    return link_.send(with_length(early_.program));
  }
  begin_request(is_new ? Stage::reserving : Stage::working);
  send_request();
}

void Worker::begin_request(Stage stage) {
  enter(stage, kTimeToBegin);
  reads_log_ = may_be_running();
  if (is_errand()) transcript_ = Transcript(task_.token);
  collected_ = {};
  transcript_.start_session();
  last_beat_ = surroundings_.now();
}

Envelope Worker::envelope() const {
  // If our "go" was lost, the record will show it; but a restart may have cost it its last lines.
  const bool may_start = !started_on_ || (!began_ && boot_ == *started_on_);
  return {.token = task_.token,
          .worker = result_.id,
          .is_new = !started_on_,
          .may_start = may_start,
          .fresh_login = has_fresh_login_,
          .claim = has_claimed_ ? std::optional(surroundings_.runs_to_replace()) : std::nullopt,
          .from_out = transcript_.offset(kOut).value_or(0),
          .from_err = transcript_.offset(kErr).value_or(0),
          .skips_ahead = task_.tail || !task_.offsets.empty(),
          .tail = began_ && task_.is_whole_log ? std::nullopt : task_.tail,
          .stop = stop_ ? std::string(name_of(*stop_)) : "",
          .with_stacks = stops_with_stacks_,
          .grace = grace_,
          .ledger = has_early_go_out_ && may_start ? ledger_ : ""};
}

void Worker::send_request() {
  if (task_.kind != Task::Kind::start) return link_.send(seal(envelope(), task_.request));
  kept_driver_ = link_.has_memory() && !started_on_ ? new_driver_name() : "";
  link_.send(seal_with_driver(envelope(), task_.request, kept_driver_));
}

void Worker::drop(const Trouble& trouble) {
  link_.close();
  on_dropped(trouble);
}

void Worker::on_dropped(const Trouble& trouble) {
  if (stage_ == Stage::draining) return finish(*transcript_.ending());
  if (stage_ == Stage::leaving) return finish(result_);
  if (delivery_ && stage_ > Stage::held) delivery_->abandon();
  result_.trouble = trouble;
  if (!troubled_since_) troubled_since_ = surroundings_.now();
  if (stage_ == Stage::greeting) {
    // A forced command, nologin and an expired password give their reasons on either stream.
    for (const Channel channel : kChannels) {
      const std::string said = last_words_of_login(collected_[channel]);
      if (!said.empty()) result_.trouble.cause += ": " + said;
    }
  }
  const bool was_running = stage_ == Stage::working && !is_errand() && transcript_.session_has_begun();
  const bool was_moving = stage_ == Stage::transferring && ++cut_transfers_ <= kMostCutTransfers;
  const bool is_final = trouble.kind == Trouble::Kind::lasting || trouble.kind == Trouble::Kind::stale_route;
  if (was_running || was_moving || stage_ == Stage::held || stage_ == Stage::relaying ||
      stage_ == Stage::replacing) {
    trying_since_ = surroundings_.now();
    rest_ = Duration::zero();
    rests_.reset();
  } else if (is_final || time_for_a_try() <= Duration::zero()) {
    return give_up(result_.trouble);
  } else {
    rest_ = trouble.kind == Trouble::Kind::refusal ? rest_after_refusal(rest_) : rests_.next();
  }
  enter(Stage::resting, std::min(rest_, time_for_a_try()));
}

}  // namespace tpu
