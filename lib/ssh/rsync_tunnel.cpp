#include "ssh/rsync_tunnel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "base/shell.h"
#include "protocol/greeting.h"
#include "ssh/mux.h"
#include "ssh/runtime_folder.h"

namespace tpu {
namespace {

constexpr const char* kTunnelSocket = "TPU_CONFIG_TUNNEL_SOCKET";
constexpr const char* kTunnelPath = "TPU_CONFIG_TUNNEL_PATH";
constexpr int kConnectionFailed = 255;  // As from ssh.

/// Blocks until there is something to read; rsync makes our stdin non-blocking. Empty at the end.
std::string_view receive(int fd, std::string& buffer) {
  pollfd readable{fd, POLLIN, 0};
  poll(&readable, 1, -1);
  const ssize_t size = read(fd, buffer.data(), buffer.size());
  return {buffer.data(), size > 0 ? static_cast<size_t>(size) : 0};
}

void relay(int from, int to) {
  std::string buffer(size_t{128} * 1024, '\0');
  for (std::string_view bytes; !(bytes = receive(from, buffer)).empty() && write_all(to, bytes) == 0;) {
  }
}

bool await_greeting(int input, int output) {
  std::string received;
  std::string buffer(4096, '\0');
  for (int nudges = 0; nudges < 240;) {
    if (pollfd readable{output, POLLIN, 0}; poll(&readable, 1, 250) == 0) {
      write_all(input, kNudge);
      ++nudges;
      continue;
    }
    const std::string_view bytes = receive(output, buffer);
    if (bytes.empty()) return false;
    if (find_greeting(received += bytes)) return true;
  }
  return false;
}

}  // namespace

RemoteShell tunnel_to(const fs::path& socket, const std::string& path) {
  // rsync splits its -e at spaces, so it is given a link whose path has none.
  const fs::path link = scratch_folder() / kTunnelName;
  const fs::path program = own_program();
  if (std::error_code ignored; fs::read_symlink(link, ignored) != program) {
    // In one step, as an earlier rsync may be about to follow it.
    const fs::path draft = link.string() + ".new";
    fs::remove(draft);
    fs::create_symlink(program, draft);
    fs::rename(draft, link);
  }
  return {link, {{kTunnelSocket, socket.string()}, {kTunnelPath, path}}, scratch_folder()};
}

int run_rsync_tunnel(Strings arguments) {
  if (arguments.size() < 3) return kConnectionFailed;
  arguments.erase(arguments.begin());
  const std::string path = environment_value(kTunnelPath);
  arguments.back() = path.starts_with('/') ? path : "./" + path;

  auto input = socket_pair();
  auto output = socket_pair();
  auto errors = socket_pair();  // Not our own stderr: the master would make that non-blocking.
  const Descriptor control = request_session(environment_value(kTunnelSocket), kBootstrap,
                                             {input.second.get(), output.second.get(), errors.second.get()});
  const bool opened = control && await_session(control.get());
  for (auto* ends : {&input, &output, &errors}) ends->second = Descriptor();
  if (!opened || !await_greeting(input.first.get(), output.first.get())) return kConnectionFailed;
  write_all(input.first.get(), with_length("cd && exec " + quote_all(arguments)));

  std::thread([fd = input.first.get()] {
    relay(STDIN_FILENO, fd);
    shutdown(fd, SHUT_WR);
  }).detach();
  std::thread messages(relay, errors.first.get(), STDERR_FILENO);
  relay(output.first.get(), STDOUT_FILENO);
  shutdown(output.first.get(), SHUT_RD);
  messages.join();
  // Only this status tells rsync that the worker could not write a file.
  // _exit, since the other thread may still be waiting on stdin.
  _exit(await_exit_status(control.get()).value_or(kConnectionFailed));
}

}  // namespace tpu
