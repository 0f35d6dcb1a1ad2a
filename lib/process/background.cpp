#include "process/background.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace tpu {
namespace {

volatile std::sig_atomic_t worker_pid = 0;

[[noreturn]] void stand_in_for(pid_t child, int channel) {
  worker_pid = child;
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { kill(worker_pid, SIGINT); });
  unsigned char released = 0;
  ssize_t size = 0;
  while ((size = read(channel, &released, 1)) < 0 && errno == EINTR) {
  }
  int status = 0;
  if (size == 1) _exit(released);
  waitpid(child, &status, 0);
  _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

}  // namespace

Background Background::fork_now() {
  auto [ours, theirs] = socket_pair();
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start the keeper");
  if (child > 0) {
    theirs = Descriptor();
    stand_in_for(child, ours.get());
  }
  setsid();  // So that it outlives the terminal.
  Background background;
  background.parent_ = std::move(theirs);
  return background;
}

void Background::release(int status) {
  const Descriptor nowhere = open_file("/dev/null", O_RDWR);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere.get(), fd);
  write_all(parent_.get(), std::string(1, static_cast<char>(status)));
  parent_ = Descriptor();
}

}  // namespace tpu
