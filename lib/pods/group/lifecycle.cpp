#include "pods/group/lifecycle.h"

#include <fmt/format.h>

#include "base/backoff.h"
#include "base/shell.h"
#include "config/values.h"
#include "pods/failure.h"
#include "pods/group/memory.h"

namespace tpu {
namespace {

using namespace std::chrono_literals;

/// A group names its VMs as soon as it is resized, so any that we first see later than this may be another's.
constexpr Duration kClaimPeriod = 10min;
constexpr Duration kEmptyingPatience = 15min;

PodState unseen(const Captured& answer, const std::string& name) {
  return unknown_state(classify_failure(answer.err), explain_compute_failure(answer.err, name));
}

Refusal refusal_of(const Captured& answer, const std::string& name) {
  return refusal_for(classify_failure(answer.err), explain_compute_failure(answer.err, name));
}

int size_by_settings(const TargetSpec& target) {
  return target.num_tpu_hosts.value_or(is_known_type(target.tpu_type) ? workers_of_type(target.tpu_type) : 0);
}

}  // namespace

GroupLifecycle::GroupLifecycle(Gcloud& gcloud, const GroupAddress& group, const CreateSpec& spec)
    : gcloud_(gcloud),
      group_(group),
      spec_(spec),
      history_({group.name()}, group.target.project, group.place()) {}

std::vector<Strings> GroupLifecycle::look_commands(size_t /*place*/) const {
  return {group_.members_argv(), group_.vms_argv(), group_.describe_argv(),
          group_.template_argv("ITS_TEMPLATE"), group_.preemptions_argv("ITS_ZONE")};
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
  return size != 0 ? size : note().size;
}

void GroupLifecycle::check_creatable(Problems& problems) const {
  if (!spec_.topology.empty())
    problems.add("--topology", "the shape of an instance group is in its workload policy; drop --topology");
}

std::string GroupLifecycle::wanted() const {
  return counted(static_cast<size_t>(size_to_make()), "VM");
}

Captured GroupLifecycle::ask(const Strings& argv) {
  return gcloud_.run({Gcloud::command(argv)}, /*quiet=*/true).front();
}

/// The usual mistake is a zone for a regional group, or the reverse.
PodState GroupLifecycle::missing() {
  PodState state{.phase = PodState::Phase::absent,
                 .text = fmt::format("{} was not found in {}", group_.name(), group_.place()),
                 .can_be_made = false};
  const Captured all = ask(group_.all_groups_argv());
  for (const Group& other : all.status == 0 ? parse_groups(all.out) : std::vector<Group>()) {
    if (other.name != group_.name()) continue;
    state.advice = fmt::format("for the group of that name, use {} {}",
                               other.is_regional ? "--region" : "--tpu_zone", other.place);
    return state;
  }
  state.advice =
      "check the name and --project\na group and its template are for you to make. For a spot TPU slice, "
      "fill in what is in capitals (a TOPOLOGY is like 2x2x4), and then use tpu-config create:";
  for (const Strings& argv : group_.making_argvs()) state.advice += "\n  " + quote_all(argv);
  return state;
}

PodState GroupLifecycle::survey(bool is_thorough) {
  const std::string name = group_.name();
  std::vector<Command> commands = {Gcloud::command(group_.members_argv()),
                                   Gcloud::command(group_.vms_argv())};
  if (is_thorough) commands.push_back(Gcloud::command(group_.describe_argv()));
  std::vector<Captured> answers = gcloud_.run(commands, /*quiet=*/true);
  if (answers[0].status != 0 && says_group_is_missing(answers[0].err, name)) return missing();
  for (const Captured& answer : answers) {
    if (answer.status != 0) return unseen(answer, name);
  }
  view_ = join_lists(parse_members(answers[0].out), parse_vms(answers[1].out));
  if (is_thorough || !view_.is_running()) {
    const Captured described = is_thorough ? std::move(answers[2]) : ask(group_.describe_argv());
    if (described.status != 0) return unseen(described, name);
    const Group& group = view_.group.emplace(parse_group(described.out));
    if (view_.vms.empty() && is_thorough && !group.template_url.empty()) {
      const Captured made_from = ask(group_.template_argv(group.template_url));
      if (made_from.status == 0) {
        view_.hardware = parse_template(made_from.out);
      } else if (is_brief(classify_failure(made_from.err))) {
        return unseen(made_from, name);
      }
    }
  }
  std::string doubt;
  if (view_.may_be_preempted()) {
    const Captured listed = ask(group_.preemptions_argv(view_.vms.front().zone));
    if (listed.status == 0) {
      view_.preemptions = parse_preemptions(listed.out);
    } else if (classify_failure(listed.err) == GcloudFailure::permission) {
      doubt = ", and whether it was preempted is not known: " + error_words(listed.err);
    } else {
      return unseen(listed, name);
    }
  }
  PodState state = judge_group(view_, name, unix_now());
  state.text += doubt;
  state.is_ours = claim_members();
  state.mismatch = mismatch(state);
  state.advice = advice_for(state);
  if (!view_.vms.empty()) state.created = std::ranges::min(view_.vms, {}, &Vm::created).created;
  // A request of ours that has brought no VM holds no data, whatever it is for.
  const bool is_our_request = state.phase == PodState::Phase::queued && state.is_ours;
  if (!view_.is_slice() && !is_our_request && state.phase != PodState::Phase::absent) {
    state.protection =
        fmt::format("{} is not known to be one TPU slice; to delete its VMs and their disks, run: {}", name,
                    quote_all(remove_command(0)));
  }
  return state;
}

std::string GroupLifecycle::advice_for(const PodState& state) const {
  if (state.phase == PodState::Phase::absent) return "for VMs, use tpu-config create or --create";
  if (state.phase != PodState::Phase::stopped) return "";
  if (!view_.is_slice())
    return "it is not one TPU slice, so it is left alone: start its VMs, or have the group recreate them";
  const std::string remedy =
      "copy what you need from its disks, then run tpu-config delete and tpu-config create";
  if (view_.is_running()) return "it costs money and cannot work, but is left alone: " + remedy;
  const std::string start = "someone may have stopped it, so it is left alone: ";
  if (view_.members.size() == 1)
    return start + "start its VM, or run tpu-config delete and tpu-config create";
  return start + "starting its VMs does not bring the slice back, so " + remedy;
}

PodState GroupLifecycle::observe() {
  return look(/*is_thorough=*/true);
}

PodState GroupLifecycle::look(bool is_thorough) {
  view_ = {};
  seen_ready_ = {};
  state_ = catching_errors([&] { return survey(is_thorough); }, unknown_state);
  if (state_.phase == PodState::Phase::unknown) return state_;
  if (state_.phase == PodState::Phase::ready) seen_ready_ = Clock::now();
  // Masters to VMs that have been replaced look alive for some seconds more.
  if (const auto known = recall_group(group_); known && known->slices.front().id != state_.id)
    forget_group(group_);
  return state_;
}

void GroupLifecycle::save_note(const GroupNote& note) {
  try {
    write_group_note(history_, note);
    unsaved_note_.reset();
  } catch (const std::runtime_error& error) {
    if (!unsaved_note_)
      gcloud_.narrator().on_notice(
          fmt::format("{}; only this process will know what it did to {}", error.what(), group_.name()));
    unsaved_note_ = note;
  }
}

/// Whether the VMs are those that we asked for.
bool GroupLifecycle::claim_members() {
  Strings names;
  for (const Member& member : view_.members) names.push_back(member.name);
  const GroupNote before = note();
  const bool has_just_asked = Duration(unix_now() - before.asked) < kClaimPeriod;
  if (names.empty()) return has_just_asked;
  GroupNote note = before;
  if (has_just_asked) note.members = digest_members(names);
  // A group that is not in bulk mode may name its VMs a few at a time.
  if (view_.is_running() || (view_.group && view_.group->size == std::ssize(names))) note.asked = 0;
  if (view_.is_running()) note.size = 0;
  if (note != before) save_note(note);
  return note.members == digest_members(names);
}

std::string GroupLifecycle::mismatch(const PodState& state) const {
  const TargetSpec& target = group_.target;
  const Hardware& hardware = view_.hardware;
  const int size = size_by_settings(target);
  if (state.phase == PodState::Phase::absent && size_to_make() == 0)
    return "its size is not known; add --num_tpu_hosts N, or --tpu_type such as tpu7x-32";
  if (size != 0 && !view_.members.empty() && size != std::ssize(view_.members)) {
    return fmt::format("it has {}, not {}; correct --tpu_type or --num_tpu_hosts",
                       counted(view_.members.size(), "VM"), size);
  }
  if (hardware.machine.empty()) return "";
  if (spec_.spot && !hardware.is_spot)
    return "its template is not for spot VMs; drop --spot, or change the template";
  if (is_known_type(target.tpu_type) &&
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
  const int former_size = note().size;
  save_note({former_size, unix_now()});
  auto refusal = catching_errors([&] { return resize(size); }, refusal_for);
  // After a passing error it may have been carried out all the same.
  if (refusal && refusal->kind != Refusal::Kind::passing) save_note({former_size});
  return refusal;
}

/// A resize returns before the VMs have gone, and a slice can grow only from none.
std::optional<Refusal> GroupLifecycle::await_empty() {
  const Time deadline = Clock::now() + kEmptyingPatience;
  for (Backoff pauses{.most = 15s}; Clock::now() < deadline;) {
    const Captured members = ask(group_.members_argv());
    if (members.status != 0) return refusal_of(members, group_.name());
    if (trim(members.out) == "[]") return std::nullopt;
    gcloud_.narrator().on_waiting("waiting for the VMs to go");
    gcloud_.loop().sleep(pauses.next());
  }
  return Refusal{Refusal::Kind::passing, group_.name() + " has size 0, but its VMs are still there"};
}

std::optional<Refusal> GroupLifecycle::remove() {
  if (!state_.protection.empty()) return Refusal{Refusal::Kind::fatal, state_.protection};
  if (state_.phase == PodState::Phase::unknown)
    return Refusal{Refusal::Kind::passing,
                   "the state of " + group_.name() + " is not known, so it is not resized yet"};
  return catching_errors([this] { return empty(); }, refusal_for);
}

std::optional<Refusal> GroupLifecycle::empty() {
  const int size = view_.group ? view_.group->size : static_cast<int>(view_.members.size());
  if (size != 0) {
    // Whoever goes on after we are killed, or makes a stopped slice anew, must know how large it was.
    const bool comes_back = state_.phase == PodState::Phase::dead || state_.phase == PodState::Phase::stopped;
    const GroupNote before = note();
    save_note({.size = comes_back ? size : before.size, .members = before.members});
    gcloud_.narrator().on_notice(fmt::format("resizing {} from {} to 0", group_.name(), size));
    if (auto refusal = resize(0)) return refusal;
  }
  return await_empty();
}

}  // namespace tpu
