#include "process/loop_state.h"

#include <sys/wait.h>

#include <boost/asio/steady_timer.hpp>

#include "base/errors.h"

namespace tpu {
namespace {

/// Signals merge, so every child is asked. Boost.Process's own on_exit crashes if it spawns.
void reap(Loop::State& state) {
  std::vector<std::pair<std::weak_ptr<std::function<void(int)>>, int>> ended;
  std::erase_if(state.children, [&](const auto& child) {
    int status = 0;
    if (waitpid(child.first, &status, WNOHANG) <= 0) return false;
    ended.emplace_back(child.second, WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    return true;
  });
  for (const auto& [wanted, status] : ended) {
    if (const auto action = wanted.lock()) (*action)(status);
  }
}

void await_signal(Loop::State& state) {
  state.signals.async_wait([&state](const boost::system::error_code& error, int signal) {
    if (error) return;
    await_signal(state);
    if (signal == SIGCHLD) return reap(state);
    if (const auto action = state.signal_action.lock()) return (*action)(signal);
    if (signal == SIGUSR1) return;
    for (auto wanted = state.interrupt_actions.rbegin(); wanted != state.interrupt_actions.rend(); ++wanted) {
      if (const auto action = wanted->lock()) return (*action)();
    }
    throw Interrupted();
  });
}

}  // namespace

Loop::Loop() : state_(std::make_unique<State>()) {
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM}) state_->signals.add(signal);
  await_signal(*state_);
}

Loop::~Loop() = default;

void Loop::run_until(const std::function<bool()>& done) {
  while (!done()) state_->io.run_one();
}

void Loop::poll() {
  state_->io.poll();
}

void Loop::sleep(Duration duration) {
  bool woken = false;
  const Pending alarm = after(duration, [&] { woken = true; });
  run_until([&] { return woken; });
}

Loop::Pending Loop::after(Duration delay, std::function<void()> action) {
  auto timer = std::make_shared<boost::asio::steady_timer>(state_->io, delay);
  timer->async_wait(
      [wanted = std::weak_ptr(timer), action = std::move(action)](const boost::system::error_code&) {
        if (!wanted.expired()) action();
      });
  return timer;
}

Loop::Pending Loop::on_interrupt(std::function<void()> action) {
  auto held = std::make_shared<std::function<void()>>(std::move(action));
  std::erase_if(state_->interrupt_actions, [](const auto& wanted) { return wanted.expired(); });
  state_->interrupt_actions.push_back(held);
  return held;
}

Loop::Pending Loop::on_signal(std::function<void(int)> action) {
  struct sigaction hang_up {};
  sigaction(SIGHUP, nullptr, &hang_up);
  if (hang_up.sa_handler != SIG_IGN) catch_hang_up();  // As under nohup.
  state_->signals.add(SIGUSR1);
  auto held = std::make_shared<std::function<void(int)>>(std::move(action));
  state_->signal_action = held;
  return held;
}

void Loop::catch_hang_up() {
  state_->signals.add(SIGHUP);
}

Loop::Pending Loop::on_exit(int pid, std::function<void(int)> action) {
  auto held = std::make_shared<std::function<void(int)>>(std::move(action));
  state_->children[pid] = held;
  return held;
}

}  // namespace tpu
