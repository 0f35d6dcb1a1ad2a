#include "run/loss_watch.h"

namespace tpu {

using namespace std::chrono_literals;

bool LossWatch::has_heard_last_words() const {
  return first_loss_ && Clock::now() - *first_loss_ > 3s;
}

void LossWatch::look_at(Worker& worker) {
  constexpr Duration kHiccup = 500ms;  // Most connections are back by then.

  const Duration trouble = worker.time_in_trouble();
  if (health_.gone.contains(worker.result().id.slice)) {
    if (trouble > Duration::zero() || has_heard_last_words()) worker.give_up({"its TPU is gone"});
  } else if (check_ && !question_ && trouble >= kHiccup && Clock::now() - answered_ >= pause_) {
    pause_ = std::clamp<Duration>(trouble / 4, 2s, 30s);
    answered_ = Clock::now();
    question_ = check_([this](const Health& health) {
      answered_ = Clock::now();
      if (health.gone.size() >= health_.gone.size()) health_ = health;
      if (!health_.gone.empty() && !first_loss_) first_loss_ = answered_;
      question_.reset();
    });
  }
}

}  // namespace tpu
