#include "run/stall_watch.h"

#include <utility>

namespace tpu {
namespace {

// When all workers print, the last speaker changes with every line.
constexpr int kMostPassesASecond = 10;

}  // namespace

void StallWatch::on_report(size_t index, const SilenceReport& report, Time now) {
  if (report.workers != voices_.size()) return;
  timeout_ = report.timeout;
  Voice& voice = voices_[index];
  voice.silent_since = now - report.silence;
  voice.has_spoken = report.has_spoken;
  voice.confirms = is_asking_ && report.silence >= report.timeout;
  voice.has_timer.reset();
}

bool StallWatch::on_output(size_t index, Time now) {
  Voice& voice = voices_[index];
  if (!voice.silent_since || voice.has_stalled) return false;
  voice.silent_since = now;
  voice.has_spoken = true;
  voice.confirms = false;
  return holder_ != index && passes_ < kMostPassesASecond;
}

std::optional<size_t> StallWatch::last_speaker(const std::vector<size_t>& running) const {
  if (running.size() == 1) return running.front();
  std::optional<size_t> last;
  for (const size_t index : running) {
    const Voice& voice = voices_[index];
    if (voice.has_spoken && (!last || voice.silent_since > voices_[*last].silent_since)) last = index;
  }
  return last;
}

std::vector<StallWatch::TimerOrder> StallWatch::pass_timer(const std::vector<size_t>& running,
                                                           Time last_output, Time now) {
  if (now - counting_since_ >= std::chrono::seconds(1)) {
    counting_since_ = now;
    passes_ = 0;
  }
  if (const auto speaker = last_speaker(running); speaker != holder_) {
    if (passes_ >= kMostPassesASecond) return {};
    ++passes_;
    holder_ = speaker;
  }
  std::vector<TimerOrder> orders;
  if (holder_) {
    Voice& holder = voices_[*holder_];
    // It knows of its own output, but not of that of a worker that has ended since.
    const bool has_news = last_output > holder.silent_since && last_output != told_last_output_;
    if (std::exchange(holder.has_timer, true) != true || has_news) {
      orders.push_back({*holder_, std::chrono::duration_cast<Duration>(now - last_output)});
      told_last_output_ = last_output;
    }
  }
  for (const size_t index : running) {
    Voice& voice = voices_[index];
    // Until one has spoken, each is left to find out whether it is the one that prints.
    if (index == holder_ || (!holder_ && !voice.has_timer)) continue;
    if (std::exchange(voice.has_timer, false) != false) orders.push_back({index, std::nullopt});
  }
  return orders;
}

StallWatch::Decision StallWatch::decide(const std::vector<Presence>& workers, Time now) {
  std::vector<size_t> running;
  std::optional<Time> last_output;
  bool is_all_confirmed = true;
  for (size_t i = 0; i < workers.size(); ++i) {
    const Voice& voice = voices_[i];
    if (voice.has_stalled) continue;
    if (workers[i] != Presence::absent && !voice.silent_since) return {};
    last_output = std::max(last_output, voice.silent_since);
    if (workers[i] == Presence::absent) continue;
    running.push_back(i);
    is_all_confirmed = is_all_confirmed && voice.confirms && workers[i] == Presence::running;
  }
  if (!timeout_ || !last_output || running.empty()) return {};

  Decision decision{pass_timer(running, *last_output, now)};
  if (now - *last_output < *timeout_) {
    is_asking_ = false;
    for (Voice& voice : voices_) voice.confirms = false;
  } else if (!std::exchange(is_asking_, true)) {
    decision.asks_again = true;
  } else {
    decision.has_stalled = is_all_confirmed;
  }
  return decision;
}

}  // namespace tpu
