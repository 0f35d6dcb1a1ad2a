#include "pods/group/state.h"

#include <fmt/format.h>

#include "pods/group/ranks.h"

namespace tpu {
namespace {

/// The VMs of a preempted slice do not stop at the same moment.
constexpr Duration kPreemptionSpread = std::chrono::minutes(5);

bool is_off(const Member& member) {
  return member.status == "TERMINATED" || member.status == "STOPPED" ||
         (member.status.empty() && member.action.empty());
}

bool is_going_off(const Member& member) {
  return member.status == "STOPPING" || member.status == "PENDING_STOP" || member.status == "DEPROVISIONING";
}

bool is_being_removed(const Member& member) {
  return member.action == "DELETING" || member.action == "ABANDONING";
}

bool is_parked(const Member& member) {
  return member.status.starts_with("SUSPEND") || member.action == "STOPPING" || member.action == "SUSPENDING";
}

/// Whatever ran on it has ended, and not because someone told the group so.
bool is_struck(const Member& member) {
  return !is_being_removed(member) && !is_parked(member) &&
         (is_off(member) || is_going_off(member) || member.action == "RECREATING");
}

bool is_at_work(const Member& member) {
  // A health check or a new label does not keep us out.
  return member.status == "RUNNING" &&
         (member.action.empty() || member.action == "VERIFYING" || member.action == "REFRESHING");
}

std::string state_word(const Member& member) {
  if (!member.action.empty() && !is_at_work(member)) return member.action;
  return member.status.empty() ? "GONE" : member.status;
}

/// "g is RUNNING", or "g has 1 of 4 VMs REPAIRING (g-x7k2)".
std::string describe_members(const std::vector<Member>& members, const std::string& name) {
  const auto odd = std::ranges::find_if_not(members, is_at_work);
  if (odd == members.end()) return name + " is RUNNING";
  const std::string word = state_word(*odd);
  const auto count = std::ranges::count(members, word, state_word);
  const std::string text = count == std::ssize(members)
                               ? fmt::format("{} is {}", name, word)
                               : fmt::format("{} has {} of {} VMs {} ({}{})", name, count, members.size(),
                                             word, odd->name, count > 1 ? ", ..." : "");
  return odd->failure.empty() ? text : text + ": " + join(words(odd->failure), " ");
}

bool was_preempted(const GroupView& view) {
  return std::ranges::any_of(view.preemptions, [&](const Preemption& preemption) {
    // One from before its last start is not why it is off now.
    return std::ranges::any_of(
        view.vms, [&](const Vm& vm) { return vm.id == preemption.vm_id && preemption.time >= vm.started; });
  });
}

/// Of a group with VMs that are off, about which it is doing nothing.
PodState::Phase state_when_struck(const GroupView& view, const Group& group, UnixMs now) {
  using enum PodState::Phase;
  if (!view.is_slice()) return group.repairs ? coming : stopped;
  if (!view.hardware.is_spot) return stopped;
  const bool has_just_begun = std::ranges::any_of(
      view.vms, [&](const Vm& vm) { return Duration(now - vm.stopped) < kPreemptionSpread; });
  const bool is_under_way = std::ranges::any_of(view.members, is_going_off) ||
                            (has_just_begun && !std::ranges::all_of(view.members, is_off));
  if (is_under_way) return coming;
  return was_preempted(view) ? dead : stopped;
}

}  // namespace

bool GroupView::is_running() const {
  return !members.empty() && std::ranges::all_of(members, is_at_work);
}

bool GroupView::is_slice() const {
  if (!hardware.is_tpu()) return false;
  // Otherwise each VM is a TPU of its own.
  return members.size() <= 1 || (group && group->has_workload_policy) ||
         std::ranges::any_of(vms, [](const Vm& vm) { return worker_number(vm.metadata).value_or(0) > 0; });
}

bool GroupView::may_be_preempted() const {
  return is_slice() && hardware.is_spot && !vms.empty() && std::ranges::any_of(members, is_off) &&
         std::ranges::none_of(members, is_going_off) &&
         std::ranges::all_of(members, &std::string::empty, &Member::action);
}

std::string GroupView::id() const {
  Strings ids;
  for (const Vm& vm : vms) ids.push_back(vm.id);
  return join(ids, ",");
}

GroupView join_lists(std::vector<Member> members, std::vector<Vm> vms) {
  GroupView view{std::move(members)};
  std::ranges::sort(view.members, {}, &Member::name);
  for (Member& member : view.members) {
    const auto vm = std::ranges::find_if(vms, [&](const Vm& candidate) {
      return candidate.name == member.name && candidate.zone == member.zone;
    });
    if (vm == vms.end()) continue;
    // The two lists are not of the same moment, and a doubt must lead neither to a login nor to a resize.
    if (member.status != vm->status && member.action.empty())
      member.status = is_off(member) && vm->status == "RUNNING" ? "STOPPING" : vm->status;
    view.vms.push_back(*vm);
  }
  if (!view.vms.empty()) view.hardware = view.vms.front().hardware;
  return view;
}

PodState judge_group(const GroupView& view, const std::string& name, UnixMs now) {
  using enum PodState::Phase;
  const std::vector<Member>& members = view.members;
  const std::string text = describe_members(members, name);
  if (view.is_running() && view.vms.size() == members.size()) {
    // Only a resize mends it, and the disks may hold what nobody has copied yet.
    if (view.group && view.group->has_failed_slice && view.is_slice())
      return {stopped, text + ", but its slice is FAILED", view.id()};
    return {ready, text, view.id()};
  }
  if (view.is_running()) {
    return {unknown, fmt::format("{} has {}, but gcloud compute instances list shows {} of them", name,
                                 counted(members.size(), "VM"), view.vms.size())};
  }
  const Group group = view.group.value_or(Group());
  if (group.parked > 0 || std::ranges::any_of(members, is_parked)) return {stopped, text};
  if (members.empty())
    return group.size == 0 ? PodState{absent, name + " has size 0"} : PodState{queued, name + " is CREATING"};
  if (group.size == 0 || std::ranges::all_of(members, is_being_removed)) return {leaving, text};
  const auto is_awaited = [](const Member& member) {
    return member.action.starts_with("CREATING") && (member.status.empty() || member.status == "PENDING");
  };
  if (std::ranges::all_of(members, is_awaited)) return {queued, text};
  const bool has_loss = std::ranges::any_of(members, is_struck);
  const bool is_idle = std::ranges::all_of(members, &std::string::empty, &Member::action);
  const bool is_in_repair = std::ranges::count(members, "REPAIRING", &Member::status) != 0;
  const PodState::Phase state =
      has_loss && is_idle && !is_in_repair ? state_when_struck(view, group, now) : coming;
  return {.phase = state, .text = text, .is_dying = state == coming && has_loss};
}

Health judge_health(const std::vector<Member>& members, const Slice& slice) {
  Health health{.known = true};
  const Strings ids = words(slice.id, ",");
  std::vector<Member> ours = members;
  std::erase_if(ours, [&](const Member& member) { return std::ranges::count(ids, member.id) == 0; });
  health.has_died = std::ranges::any_of(members, is_struck);
  const auto has_ended = [](const Member& member) {
    return is_struck(member) || is_being_removed(member) || is_parked(member);
  };
  const bool is_gone = ours.size() < ids.size() || std::ranges::any_of(ours, has_ended);
  if (is_gone) health.gone = {0};
  if (members.empty()) {
    health.advice = slice.name + " has no VMs any more";
  } else if (!std::ranges::all_of(members, is_at_work)) {
    health.advice =
        describe_members(members, slice.name) +
        (is_gone ? "; tpu-config create brings it back, if it can" : "; allow it more time with --wait");
  } else if (is_gone) {
    health.advice = slice.name + " has other VMs now; they need their setup again";
  }
  return health;
}

}  // namespace tpu
