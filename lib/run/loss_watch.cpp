#include "run/loss_watch.h"

namespace tpu {

void LossWatch::look_at(Worker& worker) {
  using namespace std::chrono_literals;
  constexpr Duration kHiccup = 500ms;  // Most connections are back by then.
  constexpr Duration kBetweenQuestions = 3s;
  constexpr Duration kLastWords = 3s;

  const Duration trouble = worker.time_in_trouble();
  if (health_.gone.contains(worker.result().id.slice)) {
    if (trouble > Duration::zero() || Clock::now() - *first_loss_ > kLastWords)
      worker.give_up({"its TPU is gone"});
  } else if (check_ && !question_ && trouble >= kHiccup && Clock::now() - answered_ >= kBetweenQuestions) {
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
