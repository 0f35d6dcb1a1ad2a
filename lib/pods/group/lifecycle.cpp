#include "pods/group/lifecycle.h"

#include <fmt/format.h>

#include "base/shell.h"
#include "config/values.h"
#include "gcloud/messages.h"
#include "pods/group/memory.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;

/// A group names its VMs as soon as it is resized, so any that we first see later than this may be another's.
constexpr Duration kClaimPeriod = 10min;
constexpr Duration kEmptyingPatience = 15min;

PodState unseen(const Captured& answer, const std::string& name) {
  return {.phase = PodState::Phase::unknown,
          .text = explain_compute_failure(answer.err, name),
          .is_final = classify_failure(answer.err) != GcloudFailure::passing};
}

Refusal refusal_of(const Captured& answer, const std::string& name) {
  const GcloudFailure failure = classify_failure(answer.err);
  const std::string text = explain_compute_failure(answer.err, name);
  if (failure == GcloudFailure::quota) return {Refusal::Kind::quota, text};
  return {failure == GcloudFailure::passing ? Refusal::Kind::passing : Refusal::Kind::fatal, text};
}

int size_by_settings(const TargetSpec& target) {
  return target.num_tpu_hosts.value_or(target.tpu_type.empty() ? 0 : workers_of_type(target.tpu_type));
}

}  // namespace

GroupLifecycle::GroupLifecycle(Gcloud& gcloud, const GroupAddress& group, const CreateSpec& spec)
    : gcloud_(gcloud),
      group_(group),
      spec_(spec),
      history_({group.name()}, group.target.project, group.place()) {}

std::vector<Strings> GroupLifecycle::look_commands(size_t /*place*/) const {
  return {group_.members_argv(), group_.vms_argv(), group_.describe_argv(),
          group_.template_argv("ITS_TEMPLATE")};
}

Strings GroupLifecycle::create_command(size_t /*place*/, Duration /*expiry*/) const {
  const int size = size_by_settings(group_.target);
  return group_.resize_argv(size == 0 ? "ITS_LAST_SIZE" : std::to_string(size));
}

Strings GroupLifecycle::remove_command(size_t /*place*/) const {
  return group_.resize_argv("0");
}

int GroupLifecycle::size_to_make() const {
  const int size = size_by_settings(group_.target);
  return size != 0 ? size : read_group_note(history_).size;
}

std::string GroupLifecycle::wanted() const {
  return counted(static_cast<size_t>(size_to_make()), "VM");
}

Captured GroupLifecycle::ask(const Strings& argv) {
  return gcloud_.run({Gcloud::command(argv)}, /*quiet=*/true).front();
}

/// The usual mistake is a zone for a regional group, or the reverse.
PodState GroupLifecycle::missing() {
  PodState sight{.phase = PodState::Phase::absent,
                 .text = fmt::format("{} was not found in {}", group_.name(), group_.place()),
                 .can_be_made = false};
  const Captured all = ask(group_.all_groups_argv());
  for (const Group& other : all.status == 0 ? parse_groups(all.out) : std::vector<Group>()) {
    if (other.name != group_.name()) continue;
    sight.advice = fmt::format("for the group of that name, use {} {}",
                               other.is_regional ? "--region" : "--tpu_zone", other.place);
    return sight;
  }
  sight.advice =
      "check the name and --project\na group and its template are for you to make. For a spot TPU slice, "
      "fill in what is in capitals (a TOPOLOGY is like 2x2x4), and then use tpu-config create:";
  for (const Strings& argv : group_.making_argvs()) sight.advice += "\n  " + quote_all(argv);
  return sight;
}

PodState GroupLifecycle::survey(bool is_thorough) {
  const std::string name = group_.name();
  const std::vector<Captured> lists = gcloud_.run(
      {Gcloud::command(group_.members_argv()), Gcloud::command(group_.vms_argv())}, /*quiet=*/true);
  if (lists[0].status != 0 && says_group_is_missing(lists[0].err, name)) return missing();
  for (const Captured& list : lists) {
    if (list.status != 0) return unseen(list, name);
  }
  view_ = join_lists(parse_members(lists[0].out), parse_vms(lists[1].out));
  if (!view_.is_running() || (is_thorough && view_.hardware.is_tpu() && !view_.is_slice())) {
    const Captured described = ask(group_.describe_argv());
    if (described.status != 0) return unseen(described, name);
    const Group& group = view_.group.emplace(parse_group(described.out));
    if (view_.vms.empty() && is_thorough && !group.template_url.empty()) {
      const Captured made_from = ask(group_.template_argv(group.template_url));
      if (made_from.status == 0) {
        view_.hardware = parse_template(made_from.out);
      } else if (classify_failure(made_from.err) == GcloudFailure::passing) {
        return unseen(made_from, name);
      }
    }
  }
  PodState sight = judge_group(view_, name, unix_now());
  sight.is_ours = claim_members();
  sight.mismatch = mismatch(sight);
  // A request of ours that has brought no VM holds no data, whatever it is for.
  const bool is_our_request = sight.phase == PodState::Phase::queued && sight.is_ours;
  if (!view_.is_slice() && !is_our_request && sight.phase != PodState::Phase::absent) {
    sight.protection =
        fmt::format("{} is not known to be one TPU slice; to delete its VMs and their disks, run: {}", name,
                    quote_all(remove_command(0)));
  }
  if (sight.phase == PodState::Phase::absent) sight.advice = "for VMs, use tpu-config create or --create";
  if (sight.phase == PodState::Phase::stopped) {
    sight.advice = view_.is_slice()
                       ? "someone may have stopped it, so it is left alone: start its VMs, or run "
                         "tpu-config delete and tpu-config create"
                       : "it is not one TPU slice, so it is left alone: start its VMs, or have the "
                         "group recreate them";
  }
  return sight;
}

PodState GroupLifecycle::observe() {
  return look(/*is_thorough=*/true);
}

PodState GroupLifecycle::look(bool is_thorough) {
  view_ = {};
  seen_ready_ = {};
  try {
    sight_ = survey(is_thorough);
  } catch (const BadInput&) {
    throw;
  } catch (const std::runtime_error& error) {
    sight_ = {PodState::Phase::unknown, error.what()};
  }
  if (sight_.phase == PodState::Phase::unknown) return sight_;
  if (sight_.phase == PodState::Phase::ready) seen_ready_ = Clock::now();
  // Masters to VMs that have been replaced look alive for some seconds more.
  if (const auto known = recall_group(group_); known && known->slices.front().id != sight_.id)
    forget_group(group_);
  return sight_;
}

/// Whether the VMs are those that we asked for.
bool GroupLifecycle::claim_members() {
  Strings names;
  for (const Member& member : view_.members) names.push_back(member.name);
  const GroupNote before = read_group_note(history_);
  const bool has_just_asked = Duration(unix_now() - before.asked) < kClaimPeriod;
  if (names.empty()) return has_just_asked;
  GroupNote note = before;
  if (has_just_asked) note.members = digest_members(names);
  // A group that is not in bulk mode may name its VMs a few at a time.
  if (view_.is_running() || (view_.group && view_.group->size == std::ssize(names))) note.asked = 0;
  if (view_.is_running()) note.size = 0;
  if (note != before) write_group_note(history_, note);
  return note.members == digest_members(names);
}

std::string GroupLifecycle::mismatch(const PodState& sight) const {
  const TargetSpec& target = group_.target;
  const Hardware& hardware = view_.hardware;
  const int size = size_by_settings(target);
  if (sight.phase == PodState::Phase::absent && size_to_make() == 0)
    return "its size is not known; add --num_tpu_hosts N, or --tpu_type such as tpu7x-32";
  if (size != 0 && !view_.members.empty() && size != std::ssize(view_.members)) {
    return fmt::format("it has {}, not {}; correct --tpu_type or --num_tpu_hosts",
                       counted(view_.members.size(), "VM"), size);
  }
  if (hardware.machine.empty()) return "";
  if (spec_.spot && !hardware.is_spot)
    return "its template is not for spot VMs; drop --spot, or change the template";
  if (!target.tpu_type.empty() &&
      cut(hardware.machine, '-').first != cut(machine_for(target.tpu_type), '-').first)
    return fmt::format("its machines are {}, not {}; correct --tpu_type", hardware.machine, target.tpu_type);
  return "";
}

std::optional<Refusal> GroupLifecycle::resize(int size) {
  forget_group(group_);
  const Captured answer = ask(group_.resize_argv(std::to_string(size)));
  return answer.status == 0 ? std::nullopt : std::optional(refusal_of(answer, group_.name()));
}

std::optional<Refusal> GroupLifecycle::create(size_t /*place*/, Duration /*expiry*/) {
  const int size = size_to_make();
  GroupNote note = {read_group_note(history_).size, unix_now()};
  write_group_note(history_, note);
  auto refusal = resize(size);
  // After a passing error it may have been carried out all the same.
  if (refusal && refusal->kind != Refusal::Kind::passing) write_group_note(history_, {note.size});
  return refusal;
}

/// A resize returns before the VMs have gone, and a slice can grow only from none.
std::optional<Refusal> GroupLifecycle::await_empty() {
  const Time deadline = Clock::now() + kEmptyingPatience;
  for (Duration pause = 1s; Clock::now() < deadline; pause = std::min<Duration>(pause * 3 / 2, 15s)) {
    const Captured members = ask(group_.members_argv());
    if (members.status != 0) return refusal_of(members, group_.name());
    if (trim(members.out) == "[]") return std::nullopt;
    gcloud_.narrator().on_waiting("waiting for the VMs to go");
    gcloud_.loop().sleep(pause);
  }
  return Refusal{Refusal::Kind::passing, group_.name() + " has size 0, but its VMs are still there"};
}

std::optional<Refusal> GroupLifecycle::remove() {
  if (!sight_.protection.empty()) return Refusal{Refusal::Kind::fatal, sight_.protection};
  const int size = view_.group ? view_.group->size : static_cast<int>(view_.members.size());
  if (size != 0) {
    // Whoever goes on after we are killed must know how large the slice was.
    write_group_note(history_,
                     {.size = sight_.phase == PodState::Phase::dead ? size : read_group_note(history_).size,
                      .members = read_group_note(history_).members});
    gcloud_.narrator().on_notice(fmt::format("resizing {} from {} to 0", group_.name(), size));
    if (auto refusal = resize(0)) return refusal;
  }
  return await_empty();
}

}  // namespace tpu
