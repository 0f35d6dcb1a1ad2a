#include "process/pacer.h"

#include <utility>

namespace tpu {

struct Pacer::Turn {
  Turn(Pacer& owner, std::function<void()> job) : pacer(owner), start(std::move(job)) {}
  ~Turn() { make_way(); }

  void make_way() {
    if (!std::exchange(holds_place, false)) return;
    ++pacer.free_;
    pacer.admit();
  }

  Pacer& pacer;
  std::function<void()> start;
  bool holds_place = false;
  Loop::Pending starting;
  Loop::Pending overdue;
};

Loop::Pending Pacer::join(std::function<void()> start) {
  auto turn = std::make_shared<Turn>(*this, std::move(start));
  waiting_.push_back(turn);
  admit();
  return turn;
}

void Pacer::admit() {
  for (; free_ > 0 && !waiting_.empty(); waiting_.pop_front()) {
    const std::shared_ptr<Turn> turn = waiting_.front().lock();
    if (!turn) continue;
    --free_;
    turn->holds_place = true;
    turn->starting = loop_.after(Duration::zero(), turn->start);
    turn->overdue = loop_.after(patience_, [held = turn.get()] { held->make_way(); });
  }
}

}  // namespace tpu
