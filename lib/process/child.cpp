#include "process/child.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include <boost/version.hpp>
#include <csignal>
#include <utility>  // Boost 1.74 uses std::exchange without it.
#if BOOST_VERSION >= 108600
#include <boost/process/v1/child.hpp>
#include <boost/process/v1/exe.hpp>
#include <boost/process/v1/extend.hpp>
namespace bp = boost::process::v1;
#else
#include <boost/process/child.hpp>
#include <boost/process/exe.hpp>
#include <boost/process/extend.hpp>
namespace bp = boost::process;
#endif

#include "process/descriptor.h"

extern "C" char** environ;  // NOLINT(readability-redundant-declaration): macOS does not declare it.

namespace tpu {
namespace {

/// Tells one file from another that has taken its name.
std::optional<std::pair<dev_t, ino_t>> file_identity(const fs::path& path) {
  struct stat info {};
  if (stat(path.c_str(), &info) != 0) return std::nullopt;
  return std::pair(info.st_dev, info.st_ino);
}

fs::path own_path;
std::optional<std::pair<dev_t, ino_t>> own_identity;

bool has_working_folder() {
  std::error_code error;
  return !fs::current_path(error).empty() || error != std::errc::no_such_file_or_directory;
}

/// Until it execs, a child has our handlers, which would report a Ctrl-C to us a second time.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

/// Drops what was sent to our process group while the child was still in it.
void leave_our_session() {
  setsid();
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT})
    std::signal(number, std::signal(number, SIG_IGN));
}

void end_with(pid_t parent) {
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  // No signal comes for a parent that has died since the fork.
  if (getppid() != parent) _exit(EXIT_FAILURE);
}

/// Gives the child its arguments, descriptors, environment, session and a clean signal state.
class Setup : public bp::extend::handler {
 public:
  explicit Setup(const Command& command) : command_(command), null_(open_file("/dev/null", O_RDWR)) {
    for (const auto& [name, value] : command.env)
      variables_.push_back(std::string(name).append("=").append(value));
    for (char** entry = environ; *entry != nullptr; ++entry) {
      if (!command.env.contains(cut(*entry, '=').first)) variables_.emplace_back(*entry);
    }
    envp_ = pointers_to(variables_);
  }

  template <typename Executor>
  void on_setup(Executor& executor) {
    executor.env = envp_.data();
  }

  template <typename Executor>
  void on_exec_setup(Executor& executor) const {
    executor.cmd_line = argv_.data();  // Not bp::args, which takes front() of an empty argument.
    if (!command_.foreground) leave_our_session();
    if (command_.ends_with_us && !command_.foreground) end_with(parent_);
    // gcloud and rsync do not start in a folder that has been deleted.
    if (!has_folder_ && chdir("/") != 0) _exit(EXIT_FAILURE);
    for (int fd = 0; fd < 3; ++fd) dup2(command_.stdio[fd] >= 0 ? command_.stdio[fd] : null_.get(), fd);
    for (const int number : {SIGPIPE, SIGINT, SIGTERM, SIGCHLD}) std::signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
  }

 private:
  const Command& command_;
  pid_t parent_ = getpid();
  bool has_folder_ = has_working_folder();
  Descriptor null_;
  Strings variables_;
  std::vector<char*> envp_;
  Strings words_ = command_.argv;
  std::vector<char*> argv_ = pointers_to(words_);
};

}  // namespace

std::optional<fs::path> find_program(const std::string& name) {
  if (contains(name, "/")) return name;
  for (const std::string& folder : split(environment_value("PATH"), ':')) {
    const fs::path path = fs::path(folder.empty() ? "." : folder) / name;
    if (access(path.c_str(), X_OK) == 0 && fs::is_regular_file(path)) return path;
  }
  return std::nullopt;
}

void remember_own_name(const std::string& name) {
  std::error_code ignored;
  own_path = fs::canonical(find_program(name).value_or(name), ignored);
  own_identity = file_identity(own_path);
}

fs::path own_program() {
  if (own_identity && file_identity(own_path) == own_identity) return own_path;
  // On Linux this leads to our binary for as long as we run, whatever has become of its name.
  const fs::path running = "/proc/" + std::to_string(getpid()) + "/exe";
  return is_present(running) ? running : own_path;
}

Child::Child(Loop& loop, const Command& command, std::function<void(int)> on_exit) {
  const auto program = find_program(command.argv.front());
  if (!program) throw std::runtime_error(command.argv.front() + " is not on PATH; install it");
  Setup setup(command);
  std::error_code error;
  const SignalsBlocked blocked;
  bp::child child(bp::exe = program->string(), setup, error);
  if (error) throw std::system_error(error, "cannot start " + program->string());
  child.detach();
  target_ = command.foreground ? child.id() : -child.id();
  exit_ = loop.on_exit(child.id(), [this, on_exit = std::move(on_exit)](int status) {
    target_ = 0;
    on_exit(status);
  });
}

Child::~Child() {
  if (target_ != 0) kill(target_, SIGTERM);
}

int run_in_foreground(Loop& loop, Command command) {
  command.stdio = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
  command.foreground = true;
  std::optional<int> status;
  const Child child(loop, command, [&](int ended) { status = ended; });
  loop.run_until([&] { return status.has_value(); });
  return *status;
}

}  // namespace tpu
