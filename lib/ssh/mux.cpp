#include "ssh/mux.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>

extern "C" char** environ;  // NOLINT(readability-redundant-declaration): macOS does not declare it.

namespace tpu {
namespace {

constexpr std::uint32_t kHello = 0x00000001;
constexpr std::uint32_t kNewSession = 0x10000002;
constexpr std::uint32_t kAliveCheck = 0x10000004;
constexpr std::uint32_t kTerminate = 0x10000005;
constexpr std::uint32_t kStopListening = 0x10000009;
constexpr std::uint32_t kPermissionDenied = 0x80000002;
constexpr std::uint32_t kFailure = 0x80000003;
constexpr std::uint32_t kExitMessage = 0x80000004;
constexpr std::uint32_t kSessionOpened = 0x80000006;
constexpr std::uint32_t kVersion = 4;
constexpr std::uint32_t kRequestId = 1;
constexpr std::uint32_t kNoEscapeCharacter = 0xffffffff;

std::string number(std::uint32_t value) {
  std::string bytes;
  for (const unsigned shift : {24U, 16U, 8U, 0U}) bytes += static_cast<char>(value >> shift);
  return bytes;
}

std::uint32_t read_number(std::string_view bytes) {
  std::uint32_t value = 0;
  for (const char byte : bytes.substr(0, 4)) value = value << 8U | static_cast<unsigned char>(byte);
  return value;
}

/// Strings and whole messages both go length first.
std::string sized(std::string_view bytes) {
  return number(static_cast<std::uint32_t>(bytes.size())).append(bytes);
}

std::string hello() {
  return sized(number(kHello) + number(kVersion));
}

Descriptor connect_to(const fs::path& socket) {
  Descriptor control(::socket(AF_UNIX, SOCK_STREAM, 0), "a socket");
  fcntl(control.get(), F_SETFL, O_NONBLOCK);  // A frozen master with a full backlog must not hang us.
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  socket.string().copy(address.sun_path, sizeof address.sun_path - 1);
  if (connect(control.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) return {};
  return control;
}

/// The first whole message in `received`, which is removed from it.
std::optional<std::string> take_message(std::string& received) {
  if (received.size() < 4 || received.size() - 4 < read_number(received)) return std::nullopt;
  std::string message = received.substr(4, read_number(received));
  received.erase(0, 4 + message.size());
  return message;
}

/// All that the master says until it hangs up, or is silent for `patience_ms`.
std::string read_to_end(int control, int patience_ms) {
  std::string received;
  std::array<char, 256> buffer{};
  pollfd readable{control, POLLIN, 0};
  for (ssize_t size = 0;
       poll(&readable, 1, patience_ms) > 0 && (size = read(control, buffer.data(), buffer.size())) > 0;) {
    received.append(buffer.data(), static_cast<size_t>(size));
  }
  return received;
}

/// The master passes on only what the user's SendEnv names, as a login of its own would.
const std::string& own_environment() {
  static const std::string all = [] {
    constexpr size_t kMostBytes = size_t{64} * 1024;  // It must fit the socket's buffer.
    std::string text;
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const size_t size = std::strlen(*entry);
      if (size <= 1024 && text.size() + size < kMostBytes) text += sized(*entry);
    }
    return text;
  }();
  return all;
}

bool pass_descriptor(int control, int fd) {
  char filler = 0;
  iovec data{&filler, 1};
  alignas(cmsghdr) std::array<char, 64> space{};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = space.data();
  message.msg_controllen = CMSG_SPACE(sizeof fd);
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  header->cmsg_len = CMSG_LEN(sizeof fd);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &fd, sizeof fd);
  return sendmsg(control, &message, 0) == 1;
}

}  // namespace

bool is_listening(const fs::path& socket) {
  return static_cast<bool>(connect_to(socket));
}

Descriptor request_session(const fs::path& socket, std::string_view command, const std::array<int, 3>& stdio,
                           const Strings& variables) {
  Descriptor control = connect_to(socket);
  const std::string no = number(0);
  // The master forwards the agent only if it was itself started with -A.
  const std::string tty_x11_agent_subsystem = no + no + number(1) + no;
  std::string request = number(kNewSession) + number(kRequestId) + sized("") + tty_x11_agent_subsystem +
                        number(kNoEscapeCharacter) + sized("") + sized(command) + own_environment();
  for (const std::string& variable : variables) request += sized(variable);
  // The master reads message by message, so there is no need to wait for its hello.
  if (!control || write_all(control.get(), hello() + sized(request)) != 0) return {};
  for (const int fd : stdio) {
    if (!pass_descriptor(control.get(), fd)) return {};
  }
  return control;
}

bool await_session(int control) {
  std::string received;
  pollfd readable{control, POLLIN, 0};
  // Byte by byte, so that the message with the exit status stays unread.
  for (char byte = 0; poll(&readable, 1, -1) > 0 && read(control, &byte, 1) == 1;) {
    const auto reply = take_reply(received += byte);
    if (reply && reply != MuxReply::other) return reply == MuxReply::session_opened;
  }
  return false;
}

std::optional<int> await_exit_status(int control) {
  std::string received = read_to_end(control, -1);
  while (const auto message = take_message(received)) {
    // Its type, the session's number, the status.
    if (message->size() >= 12 && read_number(*message) == kExitMessage)
      return read_number(message->substr(8));
  }
  return std::nullopt;
}

bool end_master(const fs::path& socket) {
  const Descriptor control = connect_to(socket);
  if (!control) return false;
  write_all(control.get(), hello() + sized(number(kTerminate) + number(kRequestId)));
  // Hanging up first would make it drop the request. It closes when it exits.
  read_to_end(control.get(), 1000);
  return true;
}

void retire_master(const fs::path& socket) {
  const Descriptor control = connect_to(socket);
  if (!control) return;
  write_all(control.get(), hello() + sized(number(kStopListening) + number(kRequestId)));
  // It removes the socket first of all. Hanging up before that would make it drop the request.
  for (int tries = 0; tries < 200 && is_present(socket); ++tries) poll(nullptr, 0, 5);
}

std::string alive_check() {
  return sized(number(kAliveCheck) + number(kRequestId));
}

std::optional<MuxReply> take_reply(std::string& received) {
  const auto message = take_message(received);
  if (!message) return std::nullopt;
  const std::uint32_t type = read_number(*message);
  if (type == kSessionOpened) return MuxReply::session_opened;
  return type == kFailure || type == kPermissionDenied ? MuxReply::refused : MuxReply::other;
}

}  // namespace tpu
