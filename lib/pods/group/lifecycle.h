#pragma once

#include "gcloud/client.h"
#include "gcloud/group_argv.h"
#include "history/group_note.h"
#include "pods/group/state.h"

namespace tpu {

/// Of an instance group, which we neither make nor delete: its VMs come and go by resizing.
class GroupLifecycle : public Lifecycle {
 public:
  GroupLifecycle(Gcloud& gcloud, const GroupAddress& group, const CreateSpec& spec);

  PodState observe() override;
  Strings places() const override { return {group_.place()}; }
  std::string wanted() const override;
  std::optional<Refusal> create(size_t place, Duration expiry) override;
  std::optional<Refusal> remove() override;
  void check_creatable(Problems& problems) const override;
  std::vector<Strings> look_commands(size_t place) const override;
  Strings create_command(size_t place, Duration expiry) const override;
  Strings remove_command(size_t place) const override;

  /// A look that is enough for logging in: of a running group, it may not tell whether it is a slice, or a
  /// sound one.
  PodState glance() { return look(/*is_thorough=*/false); }
  /// What the last look found.
  const GroupView& view() const { return view_; }
  bool has_just_seen_it() const { return Clock::now() - seen_ready_ < std::chrono::seconds(3); }

 private:
  PodState look(bool is_thorough);
  PodState survey(bool is_thorough);
  PodState missing();
  Captured ask(const Strings& argv);
  std::string mismatch(const PodState& state) const;
  std::string advice_for(const PodState& state) const;
  GroupNote note() const { return unsaved_note_.value_or(read_group_note(history_)); }
  void save_note(const GroupNote& note);
  bool claim_members();
  /// By the settings, or else as it was; 0 if neither says.
  int size_to_make() const;
  std::optional<Refusal> resize(int size);
  std::optional<Refusal> await_empty();
  std::optional<Refusal> empty();

  Gcloud& gcloud_;
  const GroupAddress& group_;
  const CreateSpec& spec_;
  const History history_;
  std::optional<GroupNote> unsaved_note_;  ///< While the disk does not take it.
  GroupView view_;
  PodState state_;
  Time seen_ready_;
};

}  // namespace tpu
