#pragma once

#include <optional>

#include "base/duration.h"
#include "transfer/transfer.h"

namespace tpu {

/// What the deliveries of one launch share. One worker at a time is the hub, from which the others copy.
struct Relay {
  size_t workers = 1;
  bool is_off = false;  ///< By --upload_direct, or since it has failed.
  bool has_hub = false;
  std::string pull;       ///< The code that copies from the hub, once it serves.
  size_t undecided = 0;   ///< Workers that are on their way, and may want the hub.
  size_t clients = 0;     ///< Those that wait for it or copy from it.
  size_t connecting = 0;  ///< Workers that have not begun to compare.
  size_t comparing = 0;   ///< Those that have, and may yet refuse the upload.
  std::optional<Time> first_answer;
  std::string refusal;    ///< The first. It holds for all.
  bool has_news = false;  ///< Those that wait should be polled now. Whoever does so clears it.
};

/// Brings one worker's copy of the uploads up to date, by the cheapest way; whatever that leaves
/// missing goes by rsync from here. It changes nothing until the other workers have compared their copies
/// too, since one of them may find that the files are another job's.
class Delivery {
 public:
  /// What is to happen next. With no order, no transfer and no wait, the files are there.
  struct Move {
    std::string order;  ///< To be answered by "prepared".
    std::vector<Transfer> transfers;
    bool waits = false;  ///< For another worker; call `poll`.
    std::string notice;
    std::string refusal;  ///< The upload would change the files of another kept job, so the launch is off.
  };

  Delivery(const WorkerId& worker, const TransferPlan& plan, Relay& relay)
      : worker_(worker), plan_(plan), relay_(relay) {}

  /// The worker is being connected to.
  void expect();
  /// For each new session.
  Move begin();
  Move on_prepared(const std::string& findings, Time now);
  Move on_transferred();
  Move poll(Time now);
  /// Its session is over.
  void abandon();

  /// Whether a "prepared" that reports a failure is the upload's.
  bool needs_success() const { return phase_ != Phase::serving; }
  /// What has come by other ways than rsync from here.
  const TransferTotals& arrived() const { return arrived_; }

 private:
  enum class Phase {
    surveying,
    awaiting_others,
    patching,
    awaiting_hub,
    pulling,
    sending,
    serving,
    lingering
  };
  enum class Role { none, undecided, hub, client };
  /// How far it is from knowing whether it must refuse.
  enum class Verdict { given, connecting, comparing };

  void take_role(Role role);
  void set_verdict(Verdict verdict);
  bool may_others_refuse(Time now) const;
  void count_arrivals(const TransferTotals& before);
  Move go_on(Time now);
  Move send_lists();
  Move choose_way();
  Move refuse(const std::string& why);
  Move send_directly();
  Move conclude();
  Move give_up_relay(const std::string& why, Time now);

  WorkerId worker_;
  const TransferPlan& plan_;
  Relay& relay_;
  Phase phase_ = Phase::surveying;
  Role role_ = Role::none;
  Verdict verdict_ = Verdict::given;
  int lists_sent_ = 0;
  bool has_cleared_way_ = false;
  bool has_tried_shortcut_ = false;  ///< A patch, or a copy from the hub.
  std::string findings_;
  Needs needs_;
  TransferTotals arrived_;
  Time serving_since_;
};

}  // namespace tpu
