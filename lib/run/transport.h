#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "base/channel.h"
#include "base/duration.h"
#include "base/transfer_totals.h"
#include "base/trouble.h"
#include "base/worker_id.h"
#include "transfer/transfer.h"

namespace tpu {

/// What an earlier run found out about a worker, and left there.
struct Acquaintance {
  std::string boot;    ///< See Greeting.
  std::string driver;  ///< Its name; see new_driver_name.
};

/// A request that goes with the opening of a session. The worker may not get it.
struct EarlyRequest {
  std::string program;
  bool has_go = false;
};

/// A worker's way to its machine. It is all that Worker knows of the outside, so tests can script it.
class Link {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void on_connected() = 0;
    virtual void on_output(Channel channel, std::string_view bytes) = 0;
    /// A try to connect failed, or a session or a transfer was cut. The link is closed.
    virtual void on_dropped(const Trouble& trouble) = 0;
    virtual void on_transfer_progress(const TransferTotals& totals) = 0;
    /// `failure` is empty if all went well.
    virtual void on_transferred(const std::string& failure) = 0;
  };

  virtual ~Link() = default;
  /// Makes one try, of at most `limit`, to start the bootstrap in a new session.
  virtual void connect(Duration limit, Listener& listener, EarlyRequest early) = 0;
  virtual std::optional<Acquaintance> recall() const { return std::nullopt; }
  /// Whether `remember` has any effect.
  virtual bool has_memory() const { return false; }
  virtual void remember(const Acquaintance& /*acquaintance*/) {}
  virtual void send(std::string_view bytes) = 0;
  /// How many of those bytes have not left yet.
  virtual size_t backlog() const = 0;
  /// Called once a second in a session; drops it if our own end of the connection has frozen.
  virtual void check_health() = 0;
  virtual void set_paused(bool paused) = 0;
  /// Closes the session, and lets no later one use its connection. Those of other clients go on.
  virtual void retire_connection() = 0;
  /// Carries these out, one after another, beside the session if one is open.
  virtual void transfer(std::vector<Transfer> transfers) = 0;
  /// Ends whatever is under way. No event follows.
  virtual void close() = 0;
};

/// The connections to one pod.
class Transport {
 public:
  virtual ~Transport() = default;
  /// It must not outlive the transport.
  virtual std::unique_ptr<Link> link_to(const WorkerId& worker) = 0;
  /// An ssh command with these flags, over the connection on which the worker last answered.
  virtual Strings login_command(const WorkerId& worker, const Strings& flags) const = 0;
};

}  // namespace tpu
