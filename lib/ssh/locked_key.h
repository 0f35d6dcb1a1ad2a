#pragma once

#include "base/pod.h"
#include "base/trouble.h"
#include "process/capture.h"

namespace tpu {

/// Asks ssh, ssh-add and ssh-keygen whether every key that a route could use has a passphrase and is
/// not in the agent. Destroying it ends the search; that may be done from `done`.
class LockedKeySearch {
 public:
  /// Gets the trouble with its remedy, or nothing if some key could serve.
  using Done = std::function<void(const std::optional<Trouble>&)>;

  LockedKeySearch(Loop& loop, const Route& route, Done done);

 private:
  void run_tool(const Strings& argv, void (LockedKeySearch::*then)(const Captured&));
  void on_config(const Captured& config);
  void on_agent(const Captured& agent);
  void try_next_key();
  void on_unlock_attempt(const Captured& attempt);
  void on_fingerprint(const Captured& listing);
  void finish(const std::optional<Trouble>& trouble);

  Loop& loop_;
  Done done_;
  std::unique_ptr<Capture> tool_;
  Strings key_files_;
  size_t locked_ = 0;  ///< How many of them are known to be.
  bool offers_any_agent_key_ = false;
  std::string agent_keys_;
};

}  // namespace tpu
