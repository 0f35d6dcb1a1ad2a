#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "base/duration.h"
#include "base/text.h"
#include "base/worker_id.h"

// A request is a bash program: quoted fields, files from protocol/worker/, and a call.
// docs/protocol.md describes each with its replies.
namespace tpu {

using Variables = std::map<std::string, std::string>;

std::string assignments(const Variables& variables);

/// What goes before every request, and differs from worker to worker and from try to try.
struct Envelope {
  std::string token;  ///< What the frames of the reply are to carry.
  WorkerId worker;
  bool is_new = false;     ///< No "go" was sent yet, so the record may be made.
  bool may_start = false;  ///< No session can have started the script without a trace in the record.
  std::uint64_t from_out = 0, from_err = 0;
  std::optional<int> tail;
  std::string stop;  ///< Why the script is to be ended at once, if it is.
  Duration grace{};
};

/// The bytes to send after the greeting.
std::string seal(const Envelope& envelope, const std::string& request);

/// Something short that leaves no record: `calls` may use the functions of protocol/worker/`file`.
std::string errand_request(std::string_view file, const std::string& calls, const Variables& fields = {});
/// The errand whose answers parse_records reads.
std::string list_request();
/// An errand that only shows that the worker answers.
std::string ping_request();

/// All that a worker needs to know to start a script.
struct StartFields {
  std::string run;  ///< Its id.
  std::string token;
  std::string name;
  std::string script;
  std::string title;  ///< For the list of runs.
  std::string ranks;  ///< Of the chosen workers, so that attach can tell which should have a record.
  size_t pod_size = 0;
  Variables environment;  ///< The user's, and what --peers adds.
  std::string host_file;  ///< Relative to the home, with --peer_ssh.
  Strings manifests;      ///< Of the uploads that go first.
  /// With --once, the digest of the uploads.
  std::optional<std::string> once;
  bool detach = false, fail_fast = false, sudo = false;
  Duration timeout{};
};

std::string new_run_id();
std::string start_request(const StartFields& fields);
/// With `leftovers`, a stop also ends what a finished run left behind.
std::string follow_request(const std::string& run, bool leftovers);

}  // namespace tpu
