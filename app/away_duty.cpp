#include "away_duty.h"

#include <csignal>
#include <cstdlib>

#include "away_owner.h"
#include "config/dotenv.h"
#include "exit_status.h"
#include "sweep/sweep_folder.h"

namespace tpu {
namespace {

struct TakenOver {};

/// The launch that has started the VM takes the job over, and so learns whether it is the same.
void dismiss_woken_keeper(Loop& loop, const Duty& duty, const DutyNote& note) {
  for (const fs::path& path : paths_in(duty.path().parent_path())) {
    const Duty other(path);
    if (other.folder().empty() || other.note().name != note.name) continue;
    const JobFolder folder(other.folder());
    if (const int pid = folder.keeper(); pid > 0) kill(pid, SIGTERM);
    folder.await_no_keeper(loop);
  }
}

bool has_folder_ended(const fs::path& folder) {
  try {
    return is_sweep_folder(folder) ? SweepFolder(folder).read_journal().has_ended()
                                   : JobFolder(folder).state().in<Ended>() != nullptr;
  } catch (const BadInput&) {
    return !is_present(folder / "format");
  }
}

/// A VM's startup script has started its own.
void start_tender(Context& context, const Duty& duty) {
  capture(context.loop, {{(duty.base() / "tpu-config").string(), "keep", duty.base().string(), "--detach"}});
}

int keep_with_lease(Context& context, const KeepRequest& request, const Duty& duty, bool& is_taken_over) {
  const DutyNote note = duty.note();
  const bool is_sent = duty.folder().empty();
  const LeaseHolder us = lease_holder_for(note.holder);

  std::optional<HeldLease> lease;
  if (!note.lease.empty() && is_sent) {
    Storage storage(context.loop, context.report);
    take_lease(storage, note.lease, us, note.generation);
    lease.emplace(context, note.name, note.lease, us, decode_lease(note.previous));
  }
  const auto values = [&] {
    Variables given;
    read_dotenv(duty.values(), (duty.path() / "values").string(), given, context.problems);
    return given;
  };
  const auto on_held = [&](const fs::path& folder) {
    // Only now, since `status` takes a job whose folder is not locked for one without a keeper.
    if (!note.lease.empty() && !is_sent) {
      if (successor_of(context, note.lease, us)) throw TakenOver();
      lease.emplace(context, note.name, note.lease, us);
    }
    duty.point_at(folder, note);
    if (!note.is_vm) start_tender(context, duty);
  };
  if (is_sent && note.has_woken) dismiss_woken_keeper(context.loop, duty, note);
  try {
    const int status = keep_folder(context, request,
                                   {is_sent ? duty.sent() : duty.folder(), values, is_sent,
                                    Duration(is_sent ? note.detach_after : 0), on_held});
    is_taken_over = lease && lease->is_lost();
    if (lease && status == kBadInput) lease->give_back();
    return status;
  } catch (const TakenOver&) {
    is_taken_over = true;
    return kSuccess;
  }
}

}  // namespace

int keep_duty(Context& context, const KeepRequest& request, const Duty& duty) {
  const Descriptor lock = duty.lock(context.loop);
  if (!lock) throw BadInput(duty.path().string() + " has a keeper already");
  fs::current_path(home_folder());
  // gcloud logs in under this name, so that the user finds the job in their own home on the workers.
  if (const std::string login = duty.note().login; !login.empty()) setenv("LOGNAME", login.c_str(), 1);
  bool is_taken_over = false;
  const int status = context.attempt([&] { return keep_with_lease(context, request, duty, is_taken_over); });
  const fs::path folder = duty.folder();
  if (is_taken_over) JobFolder(folder).remove();
  if (folder.empty() || has_folder_ended(folder)) duty.remove();
  return status;
}

int tend_machine(Context& context, const fs::path& base) {
  if (context.background) context.background->release(kSuccess);
  return tend_duties(context.loop, base) ? kSuccess : kBadInput;
}

}  // namespace tpu
