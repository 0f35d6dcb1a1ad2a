#include "ssh/masters.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "ssh/diagnosis.h"
#include "ssh/locked_key.h"
#include "ssh/mux.h"
#include "ssh/runtime_folder.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;

// Hundreds of handshakes at once only slow each other down.
constexpr size_t kHandshakes = 24;
constexpr Duration kHandshakePatience = 3s;
// Bridges the gaps between one run's sessions, and bounds how long a killed client's masters stay.
constexpr Duration kPrivatePersist = 10s;

long whole_seconds(Duration duration) {
  return static_cast<long>(std::chrono::ceil<std::chrono::seconds>(duration).count());
}

fs::path shared_socket(const Route& route, int master) {
  return runtime_folder() / fmt::format("{}-{}", route.socket, master);
}

bool asks_for_forward(const std::string& option) {
  return option.starts_with("-L") || option.starts_with("-R") || option.starts_with("-D") ||
         contains(option, "LocalForward") || contains(option, "RemoteForward") ||
         contains(option, "DynamicForward");
}

}  // namespace

struct Masters::Opening {
  Loop::Pending turn;
  Loop::Pending deadline;
  std::optional<Child> ssh;
  std::optional<LockedKeySearch> key_search;
  Loop::Pending second_try;
};

Masters::Masters(Loop& loop, const Pod& pod, Duration persist)
    : loop_(loop), pod_(pod), persist_(persist), handshakes_(loop, kHandshakes, kHandshakePatience) {}

Masters::~Masters() {
  for (const fs::path& socket : private_sockets_) end_master(socket);
}

bool Masters::is_warm(const Route& route) {
  return route.problem.empty() && is_listening(shared_socket(route, 0));
}

fs::path Masters::socket(const Route& route, int master) const {
  if (persist_ > Duration::zero()) return shared_socket(route, master);
  return scratch_folder() / fmt::format("{}-{}", route.id.rank, master);
}

Strings Masters::master_argv(const Route& route, const fs::path& socket, const fs::path& log,
                             Duration limit) const {
  // The first value of an option wins: what we depend on goes before the route, defaults after it.
  Strings argv = {"ssh", "-T", "-E", log.string()};
  const auto set = [&](const std::string& option) { append(argv, {"-o", option}); };
  set("ControlMaster=auto");  // Unlike -M -N -f, it leaks nothing on a stale socket or in a race.
  set("ControlPath=" + socket.string());
  set(fmt::format("ControlPersist={}",
                  whole_seconds(persist_ > Duration::zero() ? persist_ : kPrivatePersist)));
  set("BatchMode=yes");
  set("LogLevel=INFO");  // A quieter one would hide why it failed.
  set("RemoteCommand=none");
  // Ports that the user's ssh config forwards are for their own logins, and a kept connection would hold
  // them.
  if (std::ranges::none_of(route.options, asks_for_forward)) set("ClearAllForwardings=yes");
  if (hearing_proxy_.contains(route.id.rank)) argv.emplace_back("-v");
  if (pod_.access.managed) {
    // gcloud says "no" for a key that it has not seen. Only an address fresh from it may bring a new one.
    const bool known = pod_.remembered || confirmed_.contains(route.id.rank) ||
                       std::ranges::count(route.options, "StrictHostKeyChecking=yes") != 0;
    set(known ? "StrictHostKeyChecking=yes" : "StrictHostKeyChecking=accept-new");
  }
  append(argv, route.options);
  set(fmt::format("ConnectTimeout={}", whole_seconds(std::min<Duration>(limit, 30s))));
  set("ServerAliveInterval=5");  // These two end a master whose connection has frozen.
  set("ServerAliveCountMax=3");
  append(argv, {"--", route.destination, "true"});
  return argv;
}

void Masters::explain_refusal(Opening& opening, const Route& route, const Trouble& refusal,
                              const Done& done) {
  // All workers of a TPU take the same key; each of --hosts may have its own.
  const std::string login = pod_.access.managed ? "" : route.socket;
  if (const auto known = locked_keys_.find(login); known != locked_keys_.end())
    return done(known->second.value_or(refusal));
  opening.key_search.emplace(loop_, route,
                             [this, login, refusal, done](const std::optional<Trouble>& locked) {
                               locked_keys_[login] = locked;
                               done(locked.value_or(refusal));
                             });
}

Loop::Pending Masters::open(const Route& route, int master, Duration limit, Done done) {
  if (pod_.remembered && confirmed_.empty() && master == 0) {
    return loop_.after(Duration::zero(), [done = std::move(done)] {
      done(Trouble{"its connection has ended", "", Trouble::Kind::stale_route});
    });
  }
  const fs::path path = socket(route, master);
  const fs::path log = scratch_folder() / fmt::format("{}.log", route.id.rank);
  if (persist_ == Duration::zero()) private_sockets_.insert(path);

  auto opening = std::make_shared<Opening>();
  const auto conclude = [this, self = opening.get(), &route, master, limit, path, log,
                         done = std::move(done)](bool late) {
    if (is_listening(path)) return done(std::nullopt);
    const std::string messages = read_or_empty(log);
    // Only with -v does an ssh that may persist let its proxy be heard.
    if (!late && blames_proxy(messages) && hearing_proxy_.insert(route.id.rank).second) {
      self->turn.reset();
      self->deadline.reset();
      self->second_try = open(route, master, limit, done);
      return;
    }
    const Trouble trouble = diagnose(messages + (late ? "\ntimed out" : ""), route, pod_.access);
    if (late || trouble.kind != Trouble::Kind::refusal) return done(trouble);
    explain_refusal(*self, route, trouble, done);
  };
  opening->turn = handshakes_.join([this, self = opening.get(), &route, path, log, limit, conclude] {
    // A file, not a pipe: the master and its ProxyCommand outlive us and may keep it open.
    const Descriptor messages = open_file(log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
    const Command command{.argv = master_argv(route, path, log, limit),
                          .env = {{"CLOUDSDK_CORE_DISABLE_FILE_LOGGING", "1"}},  // For an IAP tunnel.
                          .stdio = {-1, -1, messages.get()}};
    self->ssh.emplace(loop_, command, [conclude](int /*status*/) { conclude(/*late=*/false); });
    self->deadline = loop_.after(limit + 1s, [conclude] { conclude(/*late=*/true); });
  });
  return opening;
}

}  // namespace tpu
