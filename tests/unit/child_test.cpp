#include "process/child.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "support.h"

namespace tpu {
namespace {

int signal_for_next_child = 0;

/// Dies between the fork and the exec of a command that writes to `out`.
[[noreturn]] void die_while_starting(int out, bool ends_with_us) {
  static const pid_t starter = getpid();
  pthread_atfork(nullptr, nullptr, [] {
    kill(starter, SIGKILL);
    while (getppid() == starter) usleep(1000);
  });
  Loop loop;
  const Child child(loop, {.argv = {"echo", "ran"}, .stdio = {-1, out, -1}, .ends_with_us = ends_with_us},
                    [](int /*status*/) {});
  _exit(0);
}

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

#ifdef __linux__
TEST_CASE("a child that is to end with us does not run if we die while starting it") {
  const bool ends_with_us = GENERATE(true, false);
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const Descriptor output(ends[0], "a pipe");
  const pid_t starter = fork();
  if (starter == 0) die_while_starting(ends[1], ends_with_us);
  close(ends[1]);
  int status = 0;
  REQUIRE(waitpid(starter, &status, 0) == starter);
  CHECK(WTERMSIG(status) == SIGKILL);
  std::array<char, 8> text{};
  CHECK(read(output.get(), text.data(), text.size()) == (ends_with_us ? 0 : 4));
}
#endif

}  // namespace tpu
