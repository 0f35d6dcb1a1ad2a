#include "process/child.h"

#include <pthread.h>

#include <csignal>

#include "support.h"

namespace tpu {
namespace {

int signal_for_next_child = 0;

}  // namespace

TEST_CASE("a signal that reaches a child before it has left our group ends neither it nor us") {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
    if (signal_for_next_child != 0) raise(signal_for_next_child);
  });
  Loop loop;
  int interrupts = 0;
  const Loop::Pending counting = loop.on_interrupt([&] { ++interrupts; });
  std::optional<int> status;
  signal_for_next_child = GENERATE(SIGINT, SIGTERM, SIGHUP);
  const Child child(loop, {.argv = {"true"}}, [&](int ended) { status = ended; });
  signal_for_next_child = 0;
  loop.run_until([&] { return status.has_value(); });
  loop.poll();
  CHECK(status == 0);
  CHECK(interrupts == 0);
}

}  // namespace tpu
